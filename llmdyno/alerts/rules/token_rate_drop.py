"""Each stream gets its tokens more slowly than usual. Less traffic leaves that rate alone, or raises it."""

import msgspec
from pydantic import Field

from llmdyno.alerts.baseline import Key, Series, Usual, Windowed, judged, series_for
from llmdyno.alerts.buckets import Engine, Requests
from llmdyno.alerts.rule import Breach, Rule
from llmdyno.alerts.scene import Scene
from llmdyno.alerts.section import Percent

# A rate that swings this much by itself must also fall by this many of its standard deviations.
_DEVIATIONS = 1.5
# From an engine's samples it also carries the error of a count taken once in each interval.
_ENGINE_DEVIATIONS = 2.5
_DEEPEST_SHARE = 0.5
# `running`, summed over the seconds: one stream throughout a window of the default length.
_STREAMS = 10
_LONGEST_INTERVAL_S = 30


class Own(Windowed):
    drop_pct: Percent = 20
    windows: int = Field(5, ge=1, le=1000)


class _Rate(Series):
    # The window. The rate is `tokens` / `streams`, and `work` is the tokens read and written.
    tokens: float = 0
    streams: float = 0
    work: float = 0
    sampled: int | None = None
    usual: Usual = msgspec.field(default_factory=Usual)
    # The work a second, summed over the same windows with the same weights.
    works: float = 0

    def enough(self) -> bool:
        return self.streams >= (_STREAMS if self.from_engine else 1)

    def compare(self, key: str, length_s: int, settings: Windowed) -> Breach | bool:
        assert isinstance(settings, Own)
        if not self.usual.total:
            return True
        rate, usual = self.tokens / self.streams, self.usual.mean
        deviations = _ENGINE_DEVIATIONS if self.from_engine else _DEVIATIONS
        drop = max(settings.drop_pct / 100, min(deviations * self.usual.deviation / usual, _DEEPEST_SHARE))
        if round(rate / usual, 9) >= round(1 - drop, 9):
            return True
        # More traffic shares the engine among more streams. That is no fault while it does that much more work.
        if self.works and self.work / length_s * rate >= self.works / self.usual.weight * usual:
            return False
        summary = (
            f"Each stream gets {rate:,.1f} tokens a second, {1 - rate / usual:.0%} below the usual {usual:,.1f}"
            f"{', as the engine counts them' * self.from_engine}."
        )
        return Breach(key, self.labels, summary, round(rate, 6), round(usual * (1 - drop), 6))

    def learn(self, length_s: int, keep: float) -> None:
        self.usual.learn(self.tokens, self.streams, keep)
        self.works = self.works * keep + self.streams * self.work / length_s

    def clear(self) -> None:
        self.tokens = self.streams = self.work = 0

    def unlearn(self) -> None:
        self.usual, self.works = Usual(), 0


class TokenRateDrop(Rule):
    KINDS = (Requests, Engine)
    OF_LOAD = True

    known: dict[Key, _Rate] = {}

    def see(self, bucket: Requests | Engine, scene: Scene, settings: Own) -> None:
        if isinstance(bucket, Requests):
            if bucket.token_rate is not None:
                series = series_for(self.known, _Rate, bucket, False, scene)
                series.tokens += bucket.token_rate * bucket.token_rates
                series.streams += bucket.token_rates
                series.work += (bucket.input_sum or 0) + (bucket.output_sum or 0)
        elif bucket.output_tokens_per_s is not None and bucket.running is not None:
            series = series_for(self.known, _Rate, bucket, True, scene)
            # A sample stands for the seconds since the last one.
            since_s = 0 if series.sampled is None else min(scene.now - series.sampled, _LONGEST_INTERVAL_S)
            series.sampled, weight = scene.now, len(bucket.ids) + max(0, since_s - 1)
            series.tokens += bucket.output_tokens_per_s * weight
            series.streams += bucket.running * weight
            written = bucket.output_tokens_per_s * weight if bucket.output_sum is None else bucket.output_sum
            series.work += (bucket.input_sum or 0) + written

    def judge(self, scene: Scene, settings: Own) -> list[Breach]:
        return judged(self.known, scene, settings)
