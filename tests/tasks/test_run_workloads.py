"""What each workload really sends."""

import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import llmdyno
from llmdyno.tasks.cell import Cell, EngineFailedError
from llmdyno.tasks.options import Options
from llmdyno.tasks.simulate import simulated_server
from llmdyno.tasks.start import start_run
from tests.scripted import MODELS, scripted

DATA = Path(__file__).parents[3] / "shared/data"
SMALL = {"input_tokens": 32, "output_tokens": 4}


@pytest.fixture(scope="module")
def simulator():
    with simulated_server(step_ms=1, prefill_token_us=1, max_context_tokens=2048) as url:
        yield url


def column(expression, run, rest="ORDER BY ts_us"):
    return [
        row["x"] for row in llmdyno.sql(f"SELECT {expression} AS x FROM requests WHERE run_id = '{run.run_id}' {rest}")
    ]


def test_mix_is_weighted_labelled_recorded_and_the_same_at_each_level():
    with scripted() as server:
        run = llmdyno.run(
            server.url, workload="short_qa:3,math", output_tokens="4-9", concurrency=[1, 4], requests=120, seed=1
        )
    shapes = column("(prompt_type, asked_input_tokens, asked_output_tokens)", run)
    assert Counter(shapes[:120]) == Counter(shapes[120:])
    assert Counter(shape[0] for shape in shapes)["math"] == pytest.approx(60, abs=20)
    assert {call.limit for call in server.calls} == set(range(4, 10))
    assert (run.settings["workload"], len({call.prompt for call in server.calls})) == ("short_qa:3,math", 240)


def test_shared_prefix_gives_the_hit_rate_asked_for_and_a_reset_takes_it_away(simulator):
    options = {"concurrency": 1, "requests": 6, "input_tokens": 648, "output_tokens": 2, "repeats": 2}
    kept = llmdyno.run(simulator, prefix_hit_rate=0.5, **options)
    assert column("cached_tokens", kept) == [0] + [320] * 11
    reset = llmdyno.run(simulator, prefix_hit_rate=0.5, reset_cache=True, **options)
    assert (column("cached_tokens", reset), reset.warnings) == (([0] + [320] * 5) * 2, [])


BUSY_VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]}, "/reset_prefix_cache": {"success": False}}


@pytest.mark.parametrize("pages", [MODELS, BUSY_VLLM], ids=["has no route", "refuses under 200"])
def test_engine_that_cannot_reset_its_cache_is_warned_of(pages):
    with scripted(pages=pages) as server:
        assert (
            "did not empty" in llmdyno.run(server.url, reset_cache=True, concurrency=1, requests=1, **SMALL).warnings[0]
        )


@pytest.mark.parametrize("load", [{"concurrency": 2}, {"rate": 50}, {"concurrency": 2, "workers": 2}])
def test_conversation_carries_its_history_and_pauses_between_turns(load):
    with scripted() as server:
        run = llmdyno.run(server.url, turns=3, think_time_s=0.1, requests=8, **load, **SMALL)
    assert sorted(len(call.body["messages"]) for call in server.calls) == [1, 1, 1, 3, 3, 3, 5, 5]
    by_history = {json.dumps(call.body["messages"]): call for call in server.calls}
    for call in (call for call in server.calls if len(call.body["messages"]) > 1):
        assert call.body["messages"][-2] == {"role": "assistant", "content": " a" * 4}
        assert call.at - by_history[json.dumps(call.body["messages"][:-2])].at >= 0.05
    assert (run.points[0].ok, sorted(column("turn", run))) == (8, [0, 0, 0, 1, 1, 1, 2, 2])


def test_tools_and_a_schema_are_sent_without_forcing_the_length():
    with scripted() as server:
        llmdyno.run(server.url, tools=3, structured=True, concurrency=1, requests=1, **SMALL)
    body = server.calls[0].body
    assert len({tool["function"]["name"] for tool in body["tools"]}) == 3
    assert (body["response_format"]["type"], "ignore_eos" in body) == ("json_schema", False)


def test_tgi_is_given_a_schema_in_its_own_form():
    with scripted(pages=MODELS | {"/info": {"max_total_tokens": 4096}}) as server:
        llmdyno.run(server.url, structured=True, concurrency=1, requests=1, **SMALL)
    demanded = server.calls[0].body["response_format"]
    assert (list(demanded), demanded["type"], demanded["value"]["type"]) == (["type", "value"], "json", "object")


def test_cancelled_share_hangs_up_in_mid_stream_and_costs_the_slo_nothing(simulator):
    run = llmdyno.run(
        simulator, cancel_share=0.4, concurrency=4, requests=60, input_tokens=16, output_tokens=40, seed=3
    )
    [point] = run.points
    assert (point.cancelled, point.ok + point.cancelled, point.errors, point.meets_slo) == (
        pytest.approx(24, abs=9),
        60,
        {},
        True,
    )
    assert all(0 < tokens < 40 for tokens in column("output_tokens", run, "AND status = 'cancelled'"))


def test_context_ladder_climbs_to_the_models_limit(simulator):
    run = llmdyno.run(simulator, context_ladder=True, requests=2, output_tokens=8)
    assert [(point.context_tokens, point.input_tokens) for point in run.points] == [
        (n, 2 * n) for n in (256, 512, 1024, 1976)
    ]
    assert (run.capacity, "prompts of up to 1,976 tokens" in run.summary, llmdyno.show(run.run_id)) == (None, True, run)


def test_own_prompts_are_each_sent_once_with_their_labels_before_any_repeats(tmp_path):
    rows = [
        {
            "messages": [{"role": "system", "content": "s"}, {"role": "user", "content": f"q{n}"}],
            "prompt_type": f"t{n % 2}",
        }
        for n in range(6)
    ]
    (path := tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with scripted() as server:
        once = llmdyno.run(server.url, dataset=str(path), concurrency=[1, 2], requests=3, output_tokens=4)
        sent = sorted((call.body["messages"] for call in server.calls), key=str)
        again = llmdyno.run(server.url, dataset=str(path), concurrency=1, requests=7, output_tokens=4)
    assert (sent, sorted(column("prompt_type", once))) == ([row["messages"] for row in rows], ["t0"] * 3 + ["t1"] * 3)
    assert (once.warnings, "more than once" in again.warnings[0]) == ([], True)


def due_ms(run):
    due = column("ts_us / 1e3 - wait_ms", run, "ORDER BY 1")
    return [at - due[0] for at in due]


def test_trace_keeps_its_times_lengths_and_shared_blocks_within_its_window(simulator, tmp_path):
    rows = [
        (0, 9, 9, [9]),
        (1000, 1100, 3, [1, 2, 3]),
        (1600, 700, 5, [1, 4]),
        (2200, 1030, 2, [1, 2, 5]),
        (5000, 9, 9, [8]),
    ]
    keys = ("timestamp", "input_length", "output_length", "hash_ids")
    (path := tmp_path / "trace.jsonl").write_text(
        "\n".join(json.dumps(dict(zip(keys, row, strict=True))) for row in rows)
    )
    run = llmdyno.run(simulator, trace=str(path), speed=4, trace_from_s=1, trace_to_s=5)
    assert column("(input_tokens, output_tokens, cached_tokens)", run) == [(1100, 3, 0), (700, 5, 512), (1030, 2, 1024)]
    assert due_ms(run) == pytest.approx([0, 150, 300], abs=0.01)
    assert due_ms(llmdyno.run(simulator, trace=run.run_id, speed=3)) == pytest.approx([0, 50, 100], abs=0.01)


@pytest.mark.skipif(not DATA.exists(), reason="the public traces are not here")
@pytest.mark.parametrize(
    "name", ["azure-2023/AzureLLMInferenceTrace_code.csv", "mooncake/conversation_trace.first3000.jsonl"]
)
def test_public_traces_replay(name):
    with scripted(lambda call: call.tokens(count=1)) as server:
        run = llmdyno.run(server.url, trace=str(DATA / "traces" / name), speed=100, requests=12)
    assert run.points[0].ok == 12
    assert column("input_tokens", run) == column("asked_input_tokens", run)


@pytest.mark.parametrize("load", [{"rate": [40, 80]}, {"concurrency": [1, 3]}])
def test_like_repeats_levels_lengths_and_arrivals_with_fresh_text(simulator, load):
    first = llmdyno.run(
        simulator, workload="short_qa,math", output_tokens="2-9", requests=8, name="a", keep_text=True, **load
    )
    second = llmdyno.run(simulator, like="a", keep_text=True)
    shape = "(concurrency, rate, prompt_type, input_tokens, output_tokens)"
    # Users race each other to the socket, so send times do not tell in which order requests were handed out.
    as_due, as_numbered = "ts_us - wait_ms * 1e3, id", "point_id, split_part(id, '-', -1)::BIGINT"
    assert column(shape, second, f"ORDER BY {as_numbered}") == column(shape, first, f"ORDER BY {as_due}")
    assert set(column("prompt", second)).isdisjoint(column("prompt", first))
    assert "concurrency" in load or due_ms(second)[:8] == pytest.approx(due_ms(first)[:8], abs=0.01)


def test_capacity_of_a_server_with_three_slots_is_three_users():
    # Slow steps: tokens that a pause of the machine merges count as read late, and void a point.
    with simulated_server(max_running=3, step_ms=70, prefill_token_us=1) as url:
        run = llmdyno.run(url, search="concurrency", slo="ttft_p90<280ms", requests=12, input_tokens=8, output_tokens=7)
    assert (run.capacity, [point.concurrency for point in run.points]) == (3, [1, 2, 4, 3])
    assert "at 4 users, ttft_p90 was" in run.summary
    assert len(column("id", run, "AND warmup")) == 10


def test_search_gives_a_queueing_servers_true_throughput_however_short_its_points():
    served_s = []

    def serve(call):
        began = time.monotonic()
        call.tokens(after=0.05)
        served_s.append(time.monotonic() - began)

    # A lock would be no queue: a newcomer can take it ahead of those that wait.
    with ThreadPoolExecutor(1) as queue, scripted(lambda call: queue.submit(serve, call).result()) as server:
        run = llmdyno.run(
            server.url,
            search="concurrency",
            slo="e2e_p90<9s",
            concurrency=8,
            max_concurrency=8,
            duration_s=0.1,
            **SMALL,
        )
    assert run.capacity == 8
    assert run.points[-1].requests_per_s == pytest.approx(len(served_s) / sum(served_s), rel=0.15)
    [row] = llmdyno.sql("SELECT requests_per_s FROM points ORDER BY position DESC LIMIT 1")
    assert row["requests_per_s"] == pytest.approx(run.points[-1].requests_per_s)


def test_engine_that_answers_with_errors_before_it_exits_has_failed_rather_than_missed():
    def script(call):
        call.answer(b"", 500) if len(server.calls) > 2 else call.tokens()

    with scripted(script, probe=script) as server, pytest.raises(EngineFailedError, match="stopped at 2 users"):
        start_run(Options(server.url, concurrency=[1, 2], requests=2, **SMALL), cell=Cell("s", "c"))


def test_hopeless_point_stops_early():
    with scripted(lambda call: call.tokens(after=0.03)) as server:
        run = llmdyno.run(server.url, search="concurrency", slo="ttft_p99<10ms", **SMALL)
    assert (run.capacity, run.passed, len(run.points), len(server.calls) < 100) == (None, False, 1, True)


def test_resumed_cell_measures_only_what_had_not_finished():
    def script(call):
        call.answer({"error": "CUDA out of memory"}, 500) if call.number == 4 else call.tokens()

    with scripted(script) as server:
        options = Options(server.url, concurrency=[1, 2, 3], requests=3, **SMALL)
        with pytest.raises(EngineFailedError, match="out of memory at 2 users") as failed:
            start_run(options, cell=Cell("s", "c"))
        run = start_run(options, cell=Cell("s", "c", resume=failed.value.run_id))
    assert [(p.concurrency, p.status) for p in run.points] == [
        (1, "finished"),
        (2, "failed"),
        (2, "finished"),
        (3, "finished"),
    ]
    assert (run.run_id, llmdyno.show(run.run_id)) == (failed.value.run_id, run)
    assert len({call.prompt for call in server.calls}) == len(server.calls) == 12


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"trace": "t.csv", "rate": 5}, "--trace does not go with --rate"),
        ({"dataset": "d", "workload": "code"}, "does not go with"),
        ({"speed": 2}, "--speed needs --trace"),
        ({"search": "rate", "concurrency": 4}, "--by rate from --rate"),
        ({"input_tokens": "9-1"}, "--input-tokens must be"),
        ({"prefix_hit_rate": 50}, "from 0 to 1"),
    ],
)
def test_settings_that_clash_are_refused(options, said):
    with pytest.raises(llmdyno.InputError, match=said):
        Options("localhost", **options)


def test_saved_run_can_be_shown_repeated_and_replayed_without_a_store(simulator, tmp_path, monkeypatch):
    saved = str(tmp_path / "run.llmdyno")
    flags = ["--rate", "50", "--requests", "3", "--input-tokens", "5-50", "--output-tokens", "2", "--json"]
    ran = subprocess.run(
        [sys.executable, "-m", "llmdyno", "run", simulator, *flags, "--save", saved], stdout=subprocess.PIPE
    )
    monkeypatch.setenv("LLMDYNO_HOME", str(tmp_path / "empty"))
    again = [llmdyno.show(saved), llmdyno.run(simulator, like=saved), llmdyno.run(simulator, trace=saved)]
    assert [run.points[0].input_tokens for run in again] == [json.loads(ran.stdout)["points"][0]["input_tokens"]] * 3
