import gzip
import json
import os
import subprocess
import sys
import time
from itertools import count

import pytest

import llmdyno
from llmdyno.tasks.simulate import simulated_server
from llmdyno.wire import trace
from tests.collectors import standin
from tests.collectors.test_dcgm import gpu
from tests.scripted import CAPTURES, Call, scripted

SMALL = {"tokenizer": "none", "input_tokens": 20, "output_tokens": 8}
VLLM = {"/v1/models": {"data": [{"id": "scripted", "owned_by": "vllm"}]}}


def test_a_point_has_its_engines_and_gpus_figures_in_the_result_in_show_and_in_sql():
    # Cheap prompts keep the power level, so that a few readings agree with the counter.
    with simulated_server(gpus=2, prefill_token_us=1) as url:
        flags = {"input_tokens": 640, "output_tokens": 128, "prefix_hit_rate": 0.5, "tokenizer": "none", "gpus": 2}
        result = llmdyno.run(url, concurrency=4, duration_s=7, dcgm_urls=[f"{url}/dcgm/metrics"], **flags)
    [point] = result.points
    [run] = llmdyno.sql("SELECT ts_us, hardware, gpu_driver, engine_config FROM runs")
    # An exporter's first interval has no energy, and may last a second.
    [gpus] = llmdyno.sql(
        "SELECT sum(energy_j) / sum(interval_ms / 1e3) FILTER (energy_j IS NOT NULL) AS watts, "
        "max(memory_used_mb) AS peak FROM gpu_samples "
        "WHERE ts_us > (SELECT min(ts_us) FROM requests)"
    )
    assert 2 <= point.batch_size <= 4
    assert 0 < point.kv_cache_usage_peak <= 4 * 784 / 131_072
    assert 0.2 < point.prefix_cache_hit_ratio <= 0.5
    assert point.gpu_memory_peak_mb == pytest.approx(2 * gpus["peak"], rel=0.01)
    assert point.tokens_per_joule == pytest.approx(point.output_tokens_per_s / (2 * gpus["watts"]), rel=0.15)
    assert run["hardware"].startswith("2 x ")
    assert run["engine_config"]["block_size"] == "16"
    assert llmdyno.show(result.run_id).points == [point]
    [row] = llmdyno.sql("SELECT tokens_per_joule, batch_size FROM points")
    assert row == pytest.approx({"tokens_per_joule": point.tokens_per_joule, "batch_size": point.batch_size})


def test_a_short_points_power_is_by_an_exporters_readings_since_its_counter_is_not_dated():
    def page(call):
        call.answer(gpu(POWER_USAGE=300, TOTAL_ENERGY_CONSUMPTION=round(200_000 * time.monotonic())).encode())

    with scripted(lambda call: call.tokens(after=0.1)) as server, scripted(pages={"/metrics": page}) as exporter:
        result = llmdyno.run(server.url, concurrency=1, duration_s=7, dcgm_urls=[f"{exporter.url}/metrics"], **SMALL)
    assert result.points[0].gpu_power_w == 300


@pytest.mark.parametrize(("refreshes", "peak_mb"), [(True, 3000), (False, None)])
def test_two_exporters_on_one_host_are_added_up_unless_one_is_silent(refreshes, peak_mb):
    def page(uuid, used_mb, energy):
        return lambda call: call.answer(gpu(uuid=uuid, FB_USED=used_mb, TOTAL_ENERGY_CONSUMPTION=energy()).encode())

    pages = {"/a": page("a", 1000, count(1).__next__), "/b": page("b", 2000, count(1, refreshes).__next__)}
    with scripted() as server, scripted(pages=pages) as exporter:
        urls = [exporter.url + path for path in pages]
        result = llmdyno.run(server.url, concurrency=1, requests=2, gpus=2, dcgm_urls=urls, **SMALL)
    assert (result.points[0].gpu_memory_peak_mb, result.warnings) == (peak_mb, [])


def test_local_gpus_count_only_as_far_as_they_are_the_engines(tmp_path):
    env = standin.build(tmp_path / "driver", gpus=4)

    def measured(url, *flags):
        command = [sys.executable, "-m", "llmdyno", "run", url, "--json", "--concurrency", "1", "--requests", "2"]
        command += ["--tokenizer", "none", "--output-tokens", "4", *flags]
        return json.loads(subprocess.run(command, env=os.environ | env, capture_output=True).stdout)

    with scripted() as server:
        unsure, contradicted = measured(server.url), measured(server.url, "--gpus", "2")
        standin.steer(env, {2: {"pid1": os.getpid()}})
        known = measured(server.url)
    assert "of all 4 that were sampled" in unsure["warnings"][0]
    assert (contradicted["hardware"], contradicted["points"][0]["gpu_memory_peak_mb"]) == (None, None)
    assert (known["hardware"][:4], known["warnings"]) == ("1 x ", [])
    assert known["points"][0]["gpu_memory_peak_mb"] == unsure["points"][0]["gpu_memory_peak_mb"] / 4
    [run] = llmdyno.sql(f"SELECT gpus, gpu_driver FROM runs WHERE run_id = '{known['run_id']}'")
    assert run["gpus"] == 1
    assert run["gpu_driver"]


def test_behind_a_router_each_replica_is_sampled_and_gets_no_key(monkeypatch, home):
    monkeypatch.setenv("LLMDYNO_API_KEY", "s3cret-key")
    seen, page = [], (CAPTURES / "vllm-0.32.0-cpu/metrics-load.prom").read_bytes()
    pages = {"/stats": lambda call: (seen.append(call.headers.get("authorization")), call.answer(page))}
    with scripted() as router, scripted(pages=pages) as first, scripted(pages=pages) as second:
        urls = [f"{first.url}/stats", f"{second.url}/stats?token=t0ken"]
        llmdyno.run(router.url, concurrency=1, requests=1, metrics_urls=urls, **SMALL)
    assert set(seen) == {None}
    rows = llmdyno.sql("SELECT DISTINCT endpoint, engine FROM engine_samples")
    assert sorted(tuple(row.values()) for row in rows) == sorted((f"{s.url}/stats", "vllm") for s in (first, second))
    assert not [path for path in home.rglob("*.avro") if b"t0ken" in path.read_bytes()]


def test_an_unknown_server_is_not_asked_for_metrics_and_each_request_has_its_own_trace():
    asked = []
    with scripted(pages={"/v1/models": {"data": [{"id": "m"}]}, "/metrics": asked.append}) as server:
        llmdyno.run(server.url, concurrency=2, requests=6, turns=2, **SMALL)
    sent = {trace.parse(call.headers["traceparent"])[0] for call in server.calls}
    assert sent == {row["trace_id"] for row in llmdyno.sql("SELECT trace_id FROM requests")}
    assert (len(sent), asked) == (6, [])
    assert all(trace.recorded(*trace.parse(call.headers["traceparent"])) for call in server.calls + server.probes)


def test_many_replies_of_one_oom_are_one_event():
    with scripted(lambda call: call.answer({"error": "CUDA out of memory"}, 500)) as server:
        result = llmdyno.run(server.url, concurrency=2, requests=6, **SMALL)
    assert llmdyno.sql("SELECT kind, run_id FROM events") == [{"kind": "oom", "run_id": result.run_id}]


def test_a_profile_is_of_an_extra_point_that_enters_no_figure(tmp_path):
    (tmp_path / "earlier.pt.trace.json").write_text("not ours")
    began = []

    def stop(call):
        kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": began[0] * 1e6, "dur": 40}
        written = json.dumps({"schemaVersion": 1, "traceEvents": [kernel]})
        (tmp_path / "rank0.pt.trace.json.gz").write_bytes(gzip.compress(written.encode()))
        (tmp_path / "async_llm.pt.trace.json").write_text('{"schemaVersion": 1, "traceEvents": []}')
        call.answer(b"")

    def reply(call):
        began.extend([time.time()] * (len(profiling) > 0))
        Call.tokens(call)

    profiling = []
    pages = VLLM | {"/start_profile": lambda call: (profiling.append(1), call.answer(b"")), "/stop_profile": stop}
    with scripted(reply, pages=pages) as server:
        result = llmdyno.run(server.url, concurrency=2, requests=6, profile=True, profile_dir=str(tmp_path), **SMALL)
    assert [(point.profiled, point.ok, point.counts) for point in result.points] == [(False, 6, True), (True, 2, False)]
    assert len(began) == 2
    assert llmdyno.sql("SELECT count(*) AS n FROM measured_requests") == [{"n": 6}]
    assert llmdyno.sql("SELECT point_id, stack, weight FROM profiles") == [
        {"point_id": result.points[1].point_id, "stack": "gemm", "weight": 40}
    ]


def test_an_engine_that_will_not_profile_costs_only_the_profile():
    with scripted(pages=VLLM) as server:
        result = llmdyno.run(server.url, concurrency=1, requests=2, profile=True, **SMALL)
    assert (result.status, len(result.points)) == ("finished", 1)
    assert "answers 404 to /start_profile" in result.warnings[-1]


def test_a_page_under_two_names_is_refused():
    with scripted() as server, pytest.raises(llmdyno.InputError, match="named twice"):
        urls = [server.url, server.url.replace("127.0.0.1", "localhost")]
        llmdyno.run(server.url, concurrency=1, requests=1, metrics_urls=urls, **SMALL)
