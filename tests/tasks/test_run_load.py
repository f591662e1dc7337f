"""The load that the server sees and the figures that come of it, over real sockets."""

import threading
import time
from itertools import pairwise
from statistics import fmean

import pytest

import llmdyno
from llmdyno.load.tokenizer import Tokenizer
from llmdyno.tasks.simulate import simulated_server
from tests.scripted import DONE, Call, delta, event, scripted, usage

SMALL = {"input_tokens": 16, "output_tokens": 4}
A = delta(content=" a")


def one_point(server, **options):
    [point] = llmdyno.run(server.url, **SMALL | options).points
    return point


@pytest.mark.parametrize(("requests", "users", "workers"), [(5, 2, 1), (1, 4, 1), (16, 4, 1), (17, 5, 3), (3, 2, 3)])
def test_exactly_the_requests_asked_for_are_sent_and_kept(requests, users, workers):
    with scripted(lambda call: call.tokens(after=0.01)) as server:
        point = one_point(server, concurrency=users, requests=requests, workers=workers)
    assert (len(server.calls), point.requests, point.ok) == (requests,) * 3
    assert len({call.prompt for call in server.calls}) == requests
    assert llmdyno.sql("SELECT count(DISTINCT id) AS ids, count(*) AS n FROM requests") == [
        {"ids": requests, "n": requests}
    ]


@pytest.mark.parametrize("workers", [1, 2])
def test_server_sees_all_128_users_at_once(workers):
    everyone = threading.Barrier(128, timeout=20)
    with scripted(lambda call: (everyone.wait(), call.tokens())) as server:
        assert one_point(server, concurrency=128, requests=256, workers=workers).ok == 256


def test_free_user_does_not_wait_for_the_slow_one():
    third_came = threading.Event()

    def script(call):
        if call.number == 2:
            third_came.set()
        if call.number > 0 or third_came.wait(10):
            call.tokens()

    with scripted(script) as server:
        assert one_point(server, concurrency=2, requests=3, timeout_s=5).ok == 3


def test_open_loop_keeps_sending_while_the_server_answers_nothing():
    everyone = threading.Barrier(20, timeout=20)
    with scripted(lambda call: (everyone.wait(), call.tokens())) as server:
        point = one_point(server, rate=40, arrival="constant", requests=20)
    assert (point.ok, point.rate, point.concurrency) == (20, 40, None)
    due_us = [row["due"] for row in llmdyno.sql("SELECT ts_us - wait_ms * 1e3 AS due FROM requests ORDER BY 1")]
    assert [late - early for early, late in pairwise(due_us)] == pytest.approx([25_000] * 19, abs=2)


def test_backlog_behind_a_cap_shows_as_wait_and_misses_the_slo():
    with scripted(lambda call: call.tokens(after=0.2)) as server:
        point = one_point(server, rate=25, arrival="constant", max_concurrency=1, requests=8, slo="ttft_p95<500ms")
    rows = llmdyno.sql("SELECT (ts_us - min(ts_us) OVER ()) / 1e3 AS sent_ms, wait_ms FROM requests ORDER BY ts_us")
    waits = [rows[0]["wait_ms"] + row["sent_ms"] - 40 * number for number, row in enumerate(rows)]
    assert point.wait_ms.mean == pytest.approx(fmean(waits), abs=0.01)
    assert point.wait_ms.mean >= 3.5 * (200 - 40)
    assert (point.valid, point.meets_slo, point.slo_clauses[0].holds) == (True, False, False)
    assert any("from when they were due" in warning for warning in point.warnings)


def test_duration_stops_sending_and_awaits_what_is_in_flight():
    with scripted(lambda call: call.tokens(after=0.6)) as server:
        closed = one_point(server, concurrency=3, duration_s=0.3)
        capped = one_point(server, rate=100, duration_s=0.3, max_concurrency=1)
    assert (closed.requests, closed.ok, capped.ok, capped.meets_slo) == (3, 3, 4, False)
    assert any("26 of the requests due were still unsent" in warning for warning in capped.warnings)


def test_last_arrivals_of_a_timed_open_loop_are_sent_though_late_or_behind_the_cap():
    with scripted(lambda call: call.tokens(after=0.2)) as server:
        point = one_point(server, rate=7, duration_s=0.5, max_concurrency=1, slo="ttft_p95<10s")
    assert (point.ok, point.meets_slo) == (4, True)


def test_times_agree_with_the_servers_own_clock():
    truths = []

    def script(call):
        call.begin()
        call.write(delta(role="assistant"), 0.15)
        times = []
        for _ in range(4):
            times.append(time.monotonic())
            call.write(A, 0.04)
        call.write(delta("length") + usage(16, 13) + DONE, b"")
        truths.append(((times[0] - call.at) * 1e3, (times[-1] - times[0]) * 1e3))

    with scripted(script) as server:
        point = one_point(server, concurrency=1, requests=5)
    ttfts, spans = (sorted(values) for values in zip(*truths, strict=True))
    assert point.ttft_ms.p50 == pytest.approx(ttfts[2], abs=10)
    assert point.tpot_ms.p50 == pytest.approx(spans[2] / 12, rel=0.05)
    # One late read moves a mean, so the server's clock checks the median, and the stored times check the mean.
    assert point.itl_ms.p50 == pytest.approx(spans[2] / 3, rel=0.05)
    stored = [row["chunk_times_us"] for row in llmdyno.sql("SELECT chunk_times_us FROM requests")]
    assert point.itl_ms.mean == pytest.approx(sum(times[-1] - times[0] for times in stored) / 15e3, rel=1e-3)


def test_text_is_whole_whether_chunks_come_alone_together_or_in_halves():
    texts = ["a", " b", "", 'é"', "content", "\\", "\n", " c"] * 5
    chunks = [b"%x\r\n%b\r\n" % (len(data), data) for data in (delta(content=text) for text in texts)]

    def script(call):
        call.begin()
        halves = [chunks[20][:30], chunks[20][30:]]
        for data in [*chunks[:12], b"".join(chunks[12:20]), *halves, *chunks[21:38], b"".join(chunks[38:])]:
            call.socket.sendall(data)
            time.sleep(0.005)
        call.write(delta("stop"), b"")

    with scripted(script) as server:
        one_point(server, concurrency=2, requests=4, keep_text=True)
    kept = llmdyno.sql("SELECT DISTINCT status, reply, len(chunk_times_us) AS chunks FROM requests")
    assert kept == [{"status": "ok", "reply": "".join(texts), "chunks": 35}]


def flood(call, data):
    call.begin()
    while True:
        call.write(data, 0.001)


def unframed(call):
    call.socket.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + A + delta("stop"))
    call.hang_up()


ENDINGS = [
    ("ok", unframed),
    ("ok", lambda call: (call.begin(), call.write(A, DONE), call.stall())),
    ("ok", lambda call: (call.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n"), call.tokens())),
    ("ok", lambda call: (call.begin(), call.write(A, delta("stop")), call.hang_up())),
    ("truncated", lambda call: (call.begin(), call.write(A, A), call.hang_up())),
    ("ok", Call.tokens),
    ("truncated", Call.hang_up),
    ("truncated", lambda call: call.stream(A, A)),
    ("stream_error", lambda call: call.stream(A, event({"error": {"code": 500}}), DONE)),
    ("stream_error", lambda call: call.answer({"error": "x"})),
    ("empty", lambda call: call.answer(b"")),
    ("malformed", lambda call: call.stream(A, b"data: {oops\n\n", DONE)),
    ("malformed", lambda call: call.socket.sendall(b"not http\r\n\r\n")),
    ("rate_limited", lambda call: call.answer({"error": "slow down"}, 429)),
    ("http_4xx", lambda call: call.answer({"error": "too long"}, 400)),
    ("http_5xx", lambda call: call.answer(b"Internal Server Error", 500)),
    ("oom", lambda call: call.answer({"error": "CUDA out of memory"}, 500)),
    ("timeout", lambda call: (call.begin(), call.write(A), call.stall())),
    ("timeout", lambda call: flood(call, A)),
    ("timeout", lambda call: flood(call, b": ping\n\n")),
    ("ok", Call.tokens),
]


def test_each_ending_gets_its_status_and_nothing_is_retried():
    with scripted(lambda call: ENDINGS[call.number][1](call)) as server:
        point = one_point(server, concurrency=1, requests=len(ENDINGS), timeout_s=0.6)
    statuses = [row["status"] for row in llmdyno.sql("SELECT status FROM requests ORDER BY ts_us")]
    assert statuses == [status for status, _ in ENDINGS]
    assert (len(server.calls), point.ok, point.e2e_ms.max < 600) == (len(ENDINGS), statuses.count("ok"), True)


def test_endless_reply_ends_at_the_size_limit():
    with scripted(lambda call: flood(call, delta(content="x" * 1_000_000))) as server:
        point = one_point(server, concurrency=1, requests=1)
    assert any("still going after 64 MiB" in warning for warning in point.warnings)


def test_server_that_hangs_up_after_each_reply_without_saying_so_costs_no_request():
    def script(call):
        call.tokens()
        call.hang_up()

    with scripted(script, probe=script) as server:
        assert (one_point(server, concurrency=4, requests=100).ok, len(server.calls)) == (100, 100)


def test_server_that_dies_gives_connect_failures_and_a_result():
    def script(call):
        server.shutdown()
        server.server_close()
        call.hang_up()

    with scripted(script) as server:
        result = llmdyno.run(server.url, concurrency=1, requests=4, **SMALL)
    assert (result.points[0].errors, result.passed) == ({"connect": 3, "truncated": 1}, False)


def test_request_larger_than_the_socket_buffers_arrives_whole():
    with scripted() as server:
        assert one_point(server, concurrency=1, requests=2, input_tokens=1_500_000).input_tokens == 3_000_000


def test_rate_beyond_the_client_is_invalid_with_the_mend():
    with scripted() as server:
        result = llmdyno.run(server.url, rate=500_000, requests=600, **SMALL)
    assert (result.points[0].valid, result.capacity, result.passed) == (False, None, False)
    assert "--workers" in result.points[0].warnings[0]


def test_warm_up_is_kept_flagged_and_left_out():
    with scripted(lambda call: call.tokens(count=9 if call.number < 3 else 4)) as server:
        point = one_point(server, concurrency=2, requests=5, warmup=3)
    assert (point.requests, point.output_tokens) == (5, 20)
    assert llmdyno.sql("SELECT count(*) AS n FROM requests WHERE warmup AND output_tokens = 9") == [{"n": 3}]


def test_no_two_prompts_begin_alike_unless_a_seed_repeats_them():
    def prompts(**options):
        with scripted() as server:
            result = llmdyno.run(server.url, concurrency=[1, 2], requests=5, warmup=2, repeats=2, **SMALL | options)
        assert [point.concurrency for point in result.points] == [1, 2, 1, 2]
        return result.seed, {call.prompt for call in server.calls}

    seed, first = prompts()
    assert len({prompt.split()[0] for prompt in first}) == 28
    assert prompts()[1].isdisjoint(first)
    assert prompts(seed=seed, workers=2)[1] == first


def test_tokenizer_makes_prompts_exact_and_counts_where_the_server_does_not(tokenizer_file):
    with scripted(
        lambda call: call.stream(delta(content="ho"), delta(content="use"), delta("stop", content=" a"))
    ) as server:
        point = one_point(server, concurrency=1, requests=3, input_tokens=128, tokenizer=str(tokenizer_file.parent))
    assert [Tokenizer(str(tokenizer_file)).count(call.prompt) for call in server.calls] == [128] * 3
    assert (point.input_tokens, point.output_tokens, point.token_sources) == (384, 6, {"tokenizer": 3})


def test_with_only_a_url_the_levels_climb_past_the_knee_and_stop():
    with simulated_server(max_running=4, step_ms=60) as url:
        result = llmdyno.run(url, duration_s=0.5, input_tokens=16, output_tokens=4)
    levels = [point.concurrency for point in result.points]
    assert levels[:5] == [1, 2, 4, 8, 16]
    assert (levels[-1] <= 64, result.knee, result.source, result.engine) == (True, 4, "simulated", "simulator")
    assert "(simulated)" in result.summary
    assert llmdyno.sql("SELECT DISTINCT source FROM requests") == [{"source": "simulated"}]


def test_run_show_and_the_points_table_agree():
    def script(call):
        call.stream(A) if call.number % 7 == 0 else call.tokens(after=0.001 * (call.number % 9), gap=0.002)

    with scripted(script) as server:
        result = llmdyno.run(server.url, concurrency=[2, 5], requests=30, warmup=2, name="n", tags={"a": "b"}, **SMALL)
    assert llmdyno.show("n") == result
    for point, row in zip(result.points, llmdyno.sql("SELECT * FROM points ORDER BY position"), strict=True):
        for name in ("requests", "ok", "output_tokens", "requests_per_s", "output_tokens_per_s", "goodput_per_s"):
            assert row[name] == pytest.approx(getattr(point, name), rel=1e-5)
        for figure in ("ttft_ms", "tpot_ms", "e2e_ms", "wait_ms"):
            for statistic, value in vars(getattr(point, figure)).items():
                assert row[f"{figure}_{statistic}"] == pytest.approx(value, abs=1e-5)
