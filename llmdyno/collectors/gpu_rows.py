"""What NVML, nvidia-smi and DCGM must all report in the same way."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from llmdyno.collectors.collector import Record

# Idle (0x1) and the application and display clock settings (0x2, 0x100) are no throttling.
_REASONS = {"thermal": 0x20 | 0x40, "power_cap": 0x4, "power_brake": 0x80, "hw_slowdown": 0x8, "sync_boost": 0x10}
_XIDS = {
    13: "a graphics engine exception",
    31: "a memory page fault",
    43: "a stopped channel",
    48: "a double-bit ECC error",
    74: "an NVLink error",
    79: "a fall off the bus",
    94: "a contained ECC error",
    95: "an uncontained ECC error",
}
_MORE_THAN_ANY_GPU_W = 5000


def throttle_reasons(mask: int | None) -> str | None:
    if not mask:
        return None
    if mask & (0x40 | 0x80):  # These two are causes of the hardware slowdown, and set its bit as well.
        mask &= ~0x8
    return ",".join(name for name, bits in _REASONS.items() if mask & bits) or None


def hardware(names: Iterable[str | None]) -> str | None:
    """Such as "2 x A10G + 1 x L4", whatever their order; null unless every GPU has a name."""
    counts = Counter((name or "").removeprefix("NVIDIA ") for name in names)
    if "" in counts:
        return None
    return " + ".join(f"{count} x {name}" for name, count in sorted(counts.items())) or None


def xid_text(code: int) -> str:
    return f"XID {code} ({_XIDS[code]})" if code in _XIDS else f"XID {code}"


def xid_event(about: Mapping[str, Any], code: int, noticed_by: str) -> Record:
    """`about` has the time, the GPU and its engine."""
    message = f"{'A GPU' if about['gpu'] is None else 'GPU ' + str(about['gpu'])} reported {xid_text(code)}."
    return "events", {**about, "kind": "xid", "code": code, "message": message, "noticed_by": noticed_by}


def lost_event(about: Mapping[str, Any], noticed_by: str) -> Record:
    message = f"GPU {about['gpu']} does not answer; look for an XID in `dmesg`, then reset it or restart the machine."
    return "events", {**about, "kind": "note", "message": message, "noticed_by": noticed_by}


class Growths:
    """Turns one GPU's counters into what they gained since its last row."""

    def __init__(self) -> None:
        self._ts_us: int | None = None
        self._energy_mj: float | None = None
        self._errors: dict[tuple[str, Hashable], int] = {}

    def interval(self, ts_us: int, energy_mj: float | None) -> dict[str, float | None]:
        """Starts a row. Its energy is what the counter gained in its interval, or null."""
        before_us, before_mj = self._ts_us, self._energy_mj
        self._ts_us, self._energy_mj = ts_us, energy_mj
        if before_us is None or ts_us <= before_us:
            return {"interval_ms": None, "energy_j": None}
        interval_ms = (ts_us - before_us) / 1000
        if energy_mj is None or before_mj is None:
            energy_j = None
        elif energy_mj >= before_mj:
            energy_j = (energy_mj - before_mj) / 1000
        elif energy_mj <= _MORE_THAN_ANY_GPU_W * interval_ms:
            energy_j = energy_mj / 1000
        else:  # It fell, but not to a fresh start: this is the energy of weeks, and the next step may be as wrong.
            energy_j = self._energy_mj = None
        return {"interval_ms": interval_ms, "energy_j": energy_j}

    def errors(self, column: str, counters: Mapping[Any, int | None]) -> int | None:
        """The sum of their growths. A counter that misses a turn loses nothing, and each may restart on its own."""
        total = None
        for name, count in counters.items():
            if count is None:
                continue
            before = self._errors.get((column, name))
            self._errors[column, name] = count
            if before is not None:
                total = (total or 0) + (count - before if count >= before else count)
        return total
