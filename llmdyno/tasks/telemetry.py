"""What a run samples beside its requests. It all happens in the parent, which takes no timings."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from llmdyno.adapters.engine import Engine
from llmdyno.analysis.usage import GpuKey, Usage, gpu_key
from llmdyno.collectors import gpu_rows
from llmdyno.collectors.collector import Replica, Say
from llmdyno.collectors.engine import EngineCollector
from llmdyno.collectors.gpus import GpuCollector, local_gpus
from llmdyno.collectors.host import HostCollector
from llmdyno.collectors.processes import ProcessCollector
from llmdyno.errors import UnavailableError
from llmdyno.lake.spool import Spool
from llmdyno.load.target import Target, refuse_repeats
from llmdyno.records import Run
from llmdyno.records.clock import now_us
from llmdyno.tasks.options import Options
from llmdyno.tasks.pages import SCRAPE_TIMEOUT_S, Pages
from llmdyno.tasks.sampler import Sampler, once
from llmdyno.tasks.stamping import Stamper

_INTERVAL_S = 1
_PATIENCE_S = 1
_CLOCK_SET_S = 2


class Telemetry:
    """Samples within `sampling`, and gives the figures of the time between `begin` and `end`."""

    def __init__(self, run: Run, spool: Spool, say: Say, in_sweep: bool) -> None:
        self._run, self._spool, self._say, self._in_sweep = run, spool, once(say), in_sweep
        labels = {"node": run.get("node"), "run_id": run["run_id"]}
        self._stamp = Stamper(spool.writer, labels, self._keep)
        self._sampler = Sampler(_INTERVAL_S, self.emit, self._say)
        self._replica = Replica(run.get("endpoint") or "", model_id=run.get("model_id"))
        self._nodes: dict[str, str] = {}
        self._engines: list[EngineCollector] = []
        self._gpus: list[GpuCollector] = []
        self._gpu_names: dict[GpuKey, str | None] = {}
        self._from_exporter = False
        self._usage: Usage | None = None
        self._clock_ahead_s = 0.0
        self.warnings: list[str] = []

    @contextmanager
    def sampling(self, options: Options, target: Target, engine: Engine) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                if options.sample:
                    self._start(options, target, engine, stack)
                yield
            finally:
                self._sampler.close(_PATIENCE_S)

    def _start(self, options: Options, target: Target, engine: Engine, stack: ExitStack) -> None:
        replica, say = self._replica, self._say
        replica.port, replica.engine, replica.simulated = target.local_port, engine.name, engine.simulated
        refuse_repeats([*options.metrics_urls, *options.dcgm_urls])
        pages = Pages(options.ca_cert, options.insecure, say, stack)
        for page, collector in map(pages.engine, options.metrics_urls):
            self._nodes[page.endpoint] = page.node
            self._watch(collector)
        # A hosted API has no metrics, and is not to be asked for them every second.
        if engine.name and not options.metrics_urls:
            http = stack.enter_context(target.client(SCRAPE_TIMEOUT_S))
            self._watch(EngineCollector(replica, http, target.url, say, engine=engine))
        self._from_exporter = bool(options.dcgm_urls)
        for url in options.dcgm_urls:
            self._add_gpus(*pages.dcgm(url, [replica]))
        if replica.port:
            # What this machine lacks is for `doctor` to say: most load tests need none of it.
            with suppress(UnavailableError):
                self._sampler.add("host", HostCollector())
            with suppress(UnavailableError):
                self._sampler.add("processes", ProcessCollector([replica], lambda _: None))
            if not options.dcgm_urls:
                with suppress(UnavailableError):
                    self._add_gpus("gpus", local_gpus([replica], say))
        if self._gpus:
            for _ in range(2):  # The first finds the engine's processes, and the second their GPUs.
                self._sampler.sample(now_us(), _PATIENCE_S)
            self._describe_gpus()

    @property
    def pids(self) -> frozenset[int]:
        return self._replica.pids

    def _watch(self, collector: EngineCollector) -> None:
        self._engines.append(collector)
        self._sampler.add("engine", collector)

    def _add_gpus(self, name: str, collector: GpuCollector) -> None:
        self._gpus.append(collector)
        self._sampler.add(name, collector)

    def _describe_gpus(self) -> None:
        run, own = self._run, self._replica.gpus
        names = [name for (_, gpu, _), name in self._gpu_names.copy().items() if own is None or gpu in own]
        run["gpu_driver"] = next(filter(None, (collector.driver for collector in self._gpus)), None)
        if own:
            run["gpus"] = run.get("gpus") or len(own)
        elif names and run.get("gpus") not in (None, len(names)):
            self.warnings.append(
                f"{len(names)} GPUs were sampled and --gpus is {run.get('gpus')}. Which are the engine's could not "
                "be told, so points have no GPU figures; the samples are in gpu_samples."
            )
            self._gpus = []
            return
        elif names and not run.get("gpus"):
            self.warnings.append(
                f"Which GPUs the engine uses could not be told, so GPU figures are of all {len(names)} that were "
                f"sampled. If that is right, say so with --gpus {len(names)}."
            )
        run["hardware"] = run.get("hardware") or gpu_rows.hardware(names)

    def begin(self) -> None:
        self._usage = Usage(ts_us := now_us(), self._from_exporter, self._gpu_names.copy())
        self._clock_ahead_s = _clock_ahead_s()
        self._sampler.sample(ts_us, _PATIENCE_S)

    def end(self) -> dict[str, Any]:
        if (usage := self._usage) is None:
            return {}
        usage.ended_us = now_us()
        self._sampler.sample(usage.ended_us, _PATIENCE_S)
        self._usage = None
        reported = {name: value for collector in self._engines for name, value in collector.config.items()}
        self._run["engine_config"] = reported | (self._run.get("engine_config") or {}) or None
        if abs(_clock_ahead_s() - self._clock_ahead_s) > _CLOCK_SET_S:  # Samples are placed by their time of day.
            self._say("The clock was set during a point, which therefore has no figures of the engine or the GPUs.")
            return {}
        return usage.figures(self._run.get("model_id"), self._replica.gpus if self._gpus else ())

    def emit(self, table: str, row: dict[str, Any]) -> None:
        # A sweep records its engines' failures itself, with their last words.
        if table == "events" and (row["kind"] == "model_loaded" or (self._in_sweep and row["kind"] != "xid")):
            return
        if node := self._nodes.get(row.get("endpoint") or ""):
            row["node"] = node
        self._stamp(table, row)

    def _keep(self, table: str, record: dict[str, Any]) -> None:
        self._spool.append(table, record)
        if table == "gpu_samples" and record.get("mig_instance") is None:
            self._gpu_names[gpu_key(record)] = record.get("gpu_name")
        if table == "events" and record["kind"] in ("down", "restart", "oom", "xid"):
            self._say(record["message"])
        # A simulated reading must not pass for a figure of a real server.
        if (usage := self._usage) and (record["source"] != "simulated" or self._run["source"] == "simulated"):
            usage.add(table, record)


def _clock_ahead_s() -> float:
    return time.time() - time.monotonic()
