"""A node's GPUs, from the page of its DCGM exporter."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from llmdyno.collectors.collector import Record, Replica, Say
from llmdyno.collectors.dcgm_page import Reading, readings
from llmdyno.collectors.gpu_rows import Growths, hardware, throttle_reasons, xid_event, xid_text
from llmdyno.errors import UnreachableError
from llmdyno.wire.prometheus import PageReader

DEADLINE_S = 10.0
PAGE_MB = 8

_SLOW_US = 3_000_000
_REMEMBERED_GPUS = 1024


@dataclass
class _Gpu:
    growths: Growths = field(default_factory=Growths)
    last: Reading | None = None
    changed_us: int = 0
    slow: bool = False
    xid: int | None = None


class DcgmCollector:
    def __init__(self, url: str, http: httpx.Client, replicas: Sequence[Replica], say: Say, node: str | None) -> None:
        """`node` is None for this host. The page's own `hostname` is often a pod's or a container's."""
        self.driver: str | None = None
        self.hardware: str | None = None
        self._url = httpx.URL(url)
        self._origin = f"{self._url.scheme}://{self._url.netloc.decode()}"
        self._name = f"The DCGM exporter at {self._origin}"
        self._http, self._replicas, self._say = http, replicas, say
        self._reader = PageReader()
        self._gpus: dict[tuple[int, str | None], _Gpu] = {}
        self._node = node
        self._several_nodes = False
        self._after_failure = False

    def collect(self, ts_us: int) -> list[Record]:
        after_failure, self._after_failure = self._after_failure, True
        samples = self._reader.read(self._fetch())
        gpus = readings(samples)
        if not gpus:
            raise UnreachableError(
                f"{self._name} shows no GPU; check that the URL is its /metrics, usually on port 9400."
            )
        simulated = any(series.name == "llmdyno_simulated" and value == 1 for series, value in samples)
        self._survey(gpus)
        about = {"ts_us": ts_us, "source": "simulated" if simulated else "measured"}
        if simulated:
            about |= self._simulated_engine(gpus)
        records = []
        for reading in gpus:
            node = (reading.host if self._several_nodes else None) or self._node
            own = {**about, "gpu": reading.index} | ({"node": node} if node else {})
            records += self._records(reading, own, after_failure)
        self._after_failure = False
        return records

    def close(self) -> list[Record]:
        return []

    def _fetch(self) -> bytes:
        deadline, page = time.monotonic() + DEADLINE_S, bytearray()
        try:
            with self._http.stream("GET", self._url, timeout=DEADLINE_S) as reply:
                if reply.status_code != 200:
                    raise UnreachableError(f"{self._name} answered HTTP {reply.status_code}; check the URL's path.")
                for part in reply.iter_bytes():
                    page += part
                    if len(page) > PAGE_MB << 20 or time.monotonic() > deadline:
                        raise UnreachableError(
                            f"{self._name} sent more than {PAGE_MB} MB or for longer than {DEADLINE_S:g} s; "
                            "check that the URL is its /metrics."
                        )
        except httpx.HTTPError as error:
            raise UnreachableError(
                f"{self._name} did not answer ({type(error).__name__}); start it, or check the URL."
            ) from error
        return bytes(page)

    def _survey(self, gpus: list[Reading]) -> None:
        keys = {_key(reading) for reading in gpus}
        # A GPU that was swapped keeps its host's name, and a pod that was restarted keeps its GPUs.
        hosts = {gpu.last.host for gpu in self._gpus.values() if gpu.last}
        moved = hosts and keys.isdisjoint(self._gpus) and gpus[0].host not in hosts
        if moved or len({reading.host for reading in gpus}) > 1:
            self._several_nodes = True
            self._say(
                f"{self._name} answers for several machines, so its rows take their node from its `hostname` label; "
                "give each node's own URL instead."
            )
        if len(self._gpus) > _REMEMBERED_GPUS:
            self._gpus = {key: gpu for key, gpu in self._gpus.items() if key in keys}
        self.driver = next((reading.driver for reading in gpus if reading.driver), None)
        self.hardware = None if self._several_nodes else hardware(reading.name for reading in gpus)
        if not any("reasons" in reading.figures for reading in gpus):
            self._say(
                f"{self._name} does not show throttling; add DCGM_FI_DEV_CLOCKS_EVENT_REASONS to its list of counters."
            )

    def _simulated_engine(self, gpus: list[Reading]) -> dict[str, Any]:
        """The simulator serves its own GPUs. A real exporter names no process, so there the engine is unknown."""
        for replica in list(self._replicas):
            same_port = self._node is None and replica.port is not None and replica.port == self._url.port
            if same_port or (replica.endpoint + "/").startswith(self._origin + "/"):
                replica.gpus = tuple(sorted(reading.index for reading in gpus))
                return {"endpoint": replica.endpoint, "model_id": replica.model_id}
        return {}

    def _records(self, reading: Reading, about: dict[str, Any], after_failure: bool) -> list[Record]:
        gpu = self._gpus.setdefault(_key(reading), _Gpu())
        ts_us, last = about["ts_us"], gpu.last
        energy_mj = reading.figures.get("energy_mj") or None
        # Even an idle GPU uses energy, so this is the last reading again, and no sample of this moment.
        if energy_mj and reading == last:
            if ts_us - gpu.changed_us >= _SLOW_US:
                gpu.slow = True
                self._say(
                    f"{self._name} refreshes its figures seldom (by default every 30 s), so short runs get few GPU "
                    "samples or none; start it with `--collect-interval 1000`."
                )
            return []
        # Energy is counted from one change to the next: the first page may be 30 s old, as may one after a failure.
        if last is None or (after_failure and gpu.slow) or energy_mj == last.figures.get("energy_mj"):
            energy_mj = None
        events, xid_errors = _xids(gpu, reading.count("xid"), about)
        gpu.last, gpu.changed_us = reading, ts_us
        about = {**about, "uuid": reading.uuid, "gpu_name": reading.name}
        whole = {
            **reading.gauges(),
            **gpu.growths.interval(ts_us, energy_mj),
            "throttle_reasons": throttle_reasons(reading.count("reasons")),
            "xid_errors": xid_errors,
            "ecc_errors": gpu.growths.errors("ecc", {"uncorrected": reading.count("ecc")}),
            "nvlink_errors": gpu.growths.errors("nvlink", reading.link_counts()),
        }
        rows: list[dict[str, Any]] = [whole, *reading.instance_gauges()]
        return events + [("gpu_samples", about | row) for row in rows]


def _xids(gpu: _Gpu, code: int | None, about: dict[str, Any]) -> tuple[list[Record], int | None]:
    """DCGM keeps showing the last code, which hides any repeat of it: the count is then unknown."""
    before = gpu.xid
    gpu.xid = before if code is None else code
    if not code:
        return [], code
    if gpu.last is None:
        message = f"GPU {about['gpu']} had reported {xid_text(code)} before sampling began."
        return [("events", {**about, "kind": "note", "code": code, "message": message, "noticed_by": "dcgm"})], None
    return ([], None) if code == before else ([xid_event(about, code, "dcgm")], 1)


def _key(reading: Reading) -> tuple[int, str | None]:
    return reading.index, reading.uuid or reading.host
