"""What the rules that compare with the usual share: windows in a row, and a baseline for each replica and benchmark."""

import copy
import math
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct
from pydantic import Field

from llmdyno.alerts.buckets import Bucket
from llmdyno.alerts.rule import Breach, Labels, Settings, labels, subject
from llmdyno.alerts.scene import RECENT_S, Scene
from llmdyno.alerts.section import Seconds, Window

# A baseline stands for about this much of the latest traffic.
_MEMORY_S = 1800
_FORGET_S = 7 * 86400
_FORGET_RUN_S = 600


class Windowed(Settings):
    window: Window = 10
    windows: int = Field(3, ge=1, le=1000)
    baseline: Seconds = 300
    relearn_after: Seconds = 3600
    resolve_after: Seconds = 30


class Usual(Struct):
    """The mean and deviation of a ratio over past windows, each of which counts by its denominator."""

    weight: float = 0
    total: float = 0
    squares: float = 0

    def learn(self, numerator: float, denominator: float, keep: float) -> None:
        self.weight = self.weight * keep + denominator
        self.total = self.total * keep + numerator
        self.squares = self.squares * keep + numerator**2 / denominator

    @property
    def mean(self) -> float:
        return self.total / self.weight

    @property
    def deviation(self) -> float:
        return math.sqrt(max(0, self.squares / self.weight - self.mean**2))


class Series(Struct):
    """One replica's figures from one source. A window with too few of them grows, for up to a minute."""

    labels: Labels
    from_engine: bool
    seen_at: int
    opened: int | None = None
    learned_s: int = 0
    streak: int = 0
    streak_since: int = 0
    judged_at: int = 0
    breach: Breach | None = None

    def enough(self) -> bool:
        raise NotImplementedError

    def compare(self, key: str, length_s: int, settings: "Windowed") -> Breach | bool:
        """The window against the baseline: a breach, True if all is well, or False if it does not say."""
        raise NotImplementedError

    def learn(self, length_s: int, keep: float) -> None:
        """`keep` is the share of its weight that the baseline so far keeps."""
        raise NotImplementedError

    def clear(self) -> None:
        raise NotImplementedError

    def unlearn(self) -> None:
        raise NotImplementedError

    def close(self, key: str, now: int, settings: Windowed) -> None:
        if self.streak and now - self.judged_at >= max(RECENT_S, settings.window):
            self.breach = None
            self.streak *= now - self.judged_at < settings.baseline
        if self.opened is None:
            return
        length_s = now + 1 - self.opened + self.opened % settings.window
        if self.enough():
            self._judge(key, now, length_s, settings)
        elif length_s < RECENT_S:
            return
        self.opened = None
        self.clear()

    def _judge(self, key: str, now: int, length_s: int, settings: Windowed) -> None:
        verdict = self.learned_s + length_s <= settings.baseline or self.compare(key, length_s, settings)
        if isinstance(verdict, Breach):
            self.streak_since = self.streak_since if self.streak else now
            self.streak, self.judged_at, self.breach = self.streak + 1, now, verdict
            verdict.ripe = self.streak >= settings.windows
            if now - self.streak_since >= settings.relearn_after:
                self.unlearn()
                self.learned_s = self.streak = 0
                self.breach = None
            return
        if verdict:
            self.streak, self.breach = 0, None
        if not self.streak:
            # The quiet before a window counts too, or sparse traffic would take hours to make a baseline.
            self.learned_s += max(length_s, min(now - self.judged_at, RECENT_S) if self.judged_at else 0)
            self.judged_at = now
            self.learn(length_s, max(0, 1 - length_s / _MEMORY_S))


S = TypeVar("S", bound=Series)
# A subject, whether its figures are the engine's own, and the benchmark that loads it.
Key = tuple[str, bool, str]


def series_for(
    known: dict[Key, S], make: Callable[[Labels, bool, int], S], bucket: Bucket, own: bool, scene: Scene
) -> S:
    """A benchmark starts from what production taught, and teaches production nothing."""
    key = (subject(bucket), own, bucket.run_id or scene.run(bucket.model_id))
    if not (series := known.get(key)):
        usual = known.get((key[0], own, ""))
        series = known[key] = copy.deepcopy(usual) if usual else make(labels(bucket), own, scene.now)
    series.seen_at = scene.now
    if series.opened is None:
        series.opened = scene.now
    return series


def judged(known: dict[Key, S], scene: Scene, settings: Windowed) -> list[Breach]:
    if (scene.now + 1) % settings.window == 0:
        for key, series in list(known.items()):
            series.close(key[0], scene.now, settings)
            if scene.now - series.seen_at > (_FORGET_RUN_S if key[2] else _FORGET_S):
                del known[key]
    return [
        series.breach
        for series in known.values()
        if series.breach
        and not (series.from_engine and scene.has_requests((series.labels.endpoint, series.labels.model_id)))
    ]
