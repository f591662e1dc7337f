"""Far less of the prompts is found in the prefix cache than usual, as when a system prompt gains a timestamp."""

from msgspec import field

from llmdyno.alerts.baseline import Key, Series, Usual, Windowed, judged, series_for
from llmdyno.alerts.buckets import Engine
from llmdyno.alerts.rule import Breach, Rule
from llmdyno.alerts.scene import Scene
from llmdyno.alerts.section import Percent, Window

# A ratio that swings by itself must also fall by this many of its standard deviations.
_DEVIATIONS = 2
# Of a window's samples, so many must have had a prompt.
_SAMPLES = 3


class Own(Windowed):
    drop_pct: Percent = 50
    from_pct: Percent = 20
    window: Window = 30


class _Hits(Series):
    # The window. The ratio is `hits` / `tokens`.
    samples: int = 0
    hits: float = 0
    tokens: float = 0
    usual: Usual = field(default_factory=Usual)

    def enough(self) -> bool:
        return self.samples >= _SAMPLES

    def compare(self, key: str, length_s: int, settings: Windowed) -> Breach | bool:
        assert isinstance(settings, Own)
        if not self.usual.total:
            return True
        ratio, usual = self.hits / self.tokens, self.usual.mean
        limit = round(min(usual * (1 - settings.drop_pct / 100), usual - _DEVIATIONS * self.usual.deviation), 6)
        if round(100 * usual, 6) < settings.from_pct or round(ratio, 6) >= limit:
            return True
        summary = f"The prefix cache has {ratio:.0%} of the prompts' tokens, against the usual {usual:.0%}."
        return Breach(key, self.labels, summary, round(ratio, 6), limit)

    def learn(self, length_s: int, keep: float) -> None:
        self.usual.learn(self.hits, self.tokens, keep)

    def clear(self) -> None:
        self.hits = self.tokens = self.samples = 0

    def unlearn(self) -> None:
        self.usual = Usual()


class PrefixCacheDrop(Rule):
    KINDS = (Engine,)

    known: dict[Key, _Hits] = {}

    def see(self, bucket: Engine, scene: Scene, settings: Own) -> None:
        # A benchmark's prompts share what it was told to make them share.
        if not bucket.prefix_query_tokens or bucket.run_id or scene.run(bucket.model_id):
            return
        # Not marked as the engine's, since recorded requests would then be taken to stand in for it.
        series = series_for(self.known, _Hits, bucket, False, scene)
        series.samples += len(bucket.ids)
        series.hits += bucket.prefix_hit_tokens or 0
        series.tokens += bucket.prefix_query_tokens

    def judge(self, scene: Scene, settings: Own) -> list[Breach]:
        return judged(self.known, scene, settings)
