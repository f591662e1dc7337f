"""What the engine and its GPUs did during a point, from their samples."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from llmdyno.analysis.ratios import share

# Energy counters move in steps of up to a tenth of a second.
_SHORTEST_FOR_POWER_MS = 1000
# An exporter's counter was read up to a second before we see it, which is 3% of this.
_SHORTEST_EXPORTED_MS = 30_000
# An exporter that refreshes seldom, or an engine too busy to answer, shows only part of a point.
_LEAST_COVERED = 0.5
# A reading stands for one second.
_READING_MS = 1000
# A growth counts only if its period lies in the point. Collectors read a little after their tick.
_SLACK_MS = 500

Row = Mapping[str, Any]
# Node, number and UUID. Exporters that are tunnelled to one host differ only in the last.
GpuKey = tuple[str | None, int | None, str | None]


def gpu_key(row: Row) -> GpuKey:
    return row.get("node"), row.get("gpu"), row.get("uuid")


@dataclass
class _Sum:
    total: float = 0
    weight: float = 0

    def add(self, total: float | None, weight: float | None = 1) -> None:
        if total is not None and weight is not None:
            self.total += total
            self.weight += weight

    @property
    def mean(self) -> float | None:
        return share(self.total, self.weight)


@dataclass
class _Engine:
    running: _Sum = field(default_factory=_Sum)
    hits: _Sum = field(default_factory=_Sum)
    preemptions: _Sum = field(default_factory=_Sum)
    kv_peak: float | None = None
    readings: int = 0
    grown_ms: float = 0

    def figures(self, point_ms: float) -> dict[str, Any]:
        read, grown = (ms >= _LEAST_COVERED * point_ms for ms in (self.readings * _READING_MS, self.grown_ms))
        return {
            "batch_size": self.running.mean if read else None,
            "kv_cache_usage_peak": self.kv_peak if read else None,
            "prefix_cache_hit_ratio": self.hits.mean if grown else None,
            "preemptions": int(self.preemptions.total) if grown and self.preemptions.weight else None,
        }


@dataclass
class _Gpu:
    energy: _Sum = field(default_factory=_Sum)  # joules over milliseconds
    power: _Sum = field(default_factory=_Sum)
    memory_peak_mb: float | None = None
    last_w: float | None = None

    def power_w(self, point_ms: float, shortest_counted_ms: float) -> float | None:
        if point_ms < _SHORTEST_FOR_POWER_MS:
            return None
        if self.energy.weight >= max(_LEAST_COVERED * point_ms, shortest_counted_ms):
            return self.energy.total / self.energy.weight * 1e3
        return self.power.mean if self.power.weight * _READING_MS >= _LEAST_COVERED * point_ms else None


class Usage:
    """Give it the samples taken after `began_us`, the last of them at the point's end. Its memory does not grow."""

    def __init__(self, began_us: int, from_exporter: bool = False, seen: Iterable[GpuKey] = ()) -> None:
        """One of the GPUs `seen` before that gives no sample now voids the sums."""
        self._began_us, self._from_exporter = began_us, from_exporter
        # The sample at the end completes the growths, but shows an engine that is idle again.
        self.ended_us: int | None = None
        self._engines: defaultdict[str | None, _Engine] = defaultdict(_Engine)
        self._gpus = defaultdict(_Gpu, {key: _Gpu() for key in seen})

    def add(self, table: str, row: Row) -> None:
        if (since_ms := (row["ts_us"] - self._began_us) / 1e3) <= 0:
            return
        under_load = self.ended_us is None or row["ts_us"] < self.ended_us
        interval_ms = row.get("interval_ms") or 0
        inside = interval_ms <= since_ms + _SLACK_MS
        if table == "engine_samples":
            _add_engine(self._engines[row.get("model_id")], row, under_load, inside)
        elif table == "gpu_samples" and row.get("mig_instance") is None:
            gpu = self._gpus[gpu_key(row)]
            # Newer GPUs give their power as the mean of the last second.
            powered = under_load and since_ms >= _READING_MS
            if self._from_exporter:
                # A page is of unknown age, unless it changed: then it is newer than the row before.
                changed = row.get("energy_j") is not None or gpu.last_w not in (None, row.get("power_w"))
                powered = inside = under_load and changed and since_ms - interval_ms >= _READING_MS
            _add_gpu(gpu, row, powered, inside)

    def figures(self, model_id: str | None, gpus: Collection[int] | None) -> dict[str, Any]:
        """The point's columns. `gpus` are the engine's, or None for all that were sampled."""
        # A router may know the model by another name than its engines do.
        name = next(iter(self._engines)) if len(self._engines) == 1 else model_id
        engine = self._engines.get(name) or _Engine()
        own = [gpu for (_, index, _), gpu in self._gpus.items() if gpus is None or index in gpus]
        own += [_Gpu() for _ in set(gpus or ()) - {index for _, index, _ in self._gpus}]  # Those that gave no sample.
        if gpus is not None and len(own) > len(gpus):
            own = []  # Several nodes have GPUs of these numbers, and which is the engine's is not known.
        point_ms = ((self.ended_us or 0) - self._began_us) / 1e3
        shortest_counted_ms = _SHORTEST_EXPORTED_MS if self._from_exporter else 0
        return engine.figures(point_ms) | {
            "gpu_memory_peak_mb": _total([gpu.memory_peak_mb for gpu in own]),
            "gpu_power_w": _total([gpu.power_w(point_ms, shortest_counted_ms) for gpu in own]),
        }


def _add_engine(engine: _Engine, row: Row, under_load: bool, inside: bool) -> None:
    if under_load:
        engine.readings += 1
        engine.running.add(row.get("running"))
        engine.kv_peak = _higher(engine.kv_peak, row.get("kv_cache_usage"))
    if inside:
        engine.grown_ms += row.get("interval_ms") or 0
        engine.hits.add(row.get("prefix_hit_tokens"), row.get("prefix_query_tokens"))
        engine.preemptions.add(row.get("preemptions"))


def _add_gpu(gpu: _Gpu, row: Row, powered: bool, inside: bool) -> None:
    gpu.memory_peak_mb = _higher(gpu.memory_peak_mb, row.get("memory_used_mb"))
    gpu.last_w = row.get("power_w")
    if powered:
        gpu.power.add(row.get("power_w"))
    if inside:
        gpu.energy.add(row.get("energy_j"), row.get("interval_ms"))


def _higher(peak: float | None, value: float | None) -> float | None:
    return max((known for known in (peak, value) if known is not None), default=None)


def _total(values: list[float | None]) -> float | None:
    """A sum with a GPU missing would flatter the rest."""
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None
