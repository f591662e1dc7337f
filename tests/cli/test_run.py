import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from click.testing import CliRunner

import llmdyno
from llmdyno.cli import main
from llmdyno.tasks.programs import free_port
from tests.scripted import scripted
from tests.waiting import until

LLMDYNO = [sys.executable, "-m", "llmdyno"]
SMALL = ["--input-tokens", "16", "--output-tokens", "4"]


def cli(*arguments):
    return subprocess.run([*LLMDYNO, *arguments], capture_output=True, text=True)


def start(server, *flags, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    return subprocess.Popen([*LLMDYNO, "run", server.url, *SMALL, *flags], **pipes | options)


def shown_without_findings(run):
    shown = json.loads(cli("show", run, "--json").stdout)
    del shown["analysis"], shown["findings"]
    return shown


def test_json_has_the_promised_keys_and_show_prints_the_same():
    labels = [
        "--name",
        "n",
        "--hardware",
        "H100",
        "--gpus",
        "2",
        "--cost-per-hour",
        "3",
        "--tag",
        "k=v=w",
        "-H",
        "X-A: b",
    ]
    with scripted(lambda call: call.tokens(0.01, 0.002)) as server:
        ran = cli("run", server.url, *SMALL, "--concurrency", "1,2", "--requests", "6", *labels, "--json")
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["capacity"], result["knee"], result["tags"]) == (0, 2, None, {"k": "v=w"})
    assert {"run_id", "model_id"} < set(result)
    point = result["points"][0]
    promised = "concurrency rate requests ok errors input_tokens output_tokens requests_per_s output_tokens_per_s"
    assert {*promised.split(), "goodput_per_s", "meets_slo", "valid", "warnings"} < set(point)
    for figure in ("ttft_ms", "tpot_ms", "itl_ms", "e2e_ms", "wait_ms"):
        assert list(point[figure]) == ["mean", "p50", "p90", "p95", "p99", "max"]
    assert shown_without_findings(result["run_id"][:5]) == result
    assert server.calls[0].headers["x-a"] == "b"
    assert "\x1b" not in ran.stderr and "2 users: 6 of 6 ok" in ran.stderr


def test_missed_slo_exits_1_and_prints_a_sentence_a_narrow_table_and_warnings():
    def script(call):
        call.answer({"error": "\x1b[2Jboom"}, 500) if call.number == 9 else call.tokens(0.02, count=2)

    # Far enough apart that one pause of the machine cannot make several late, which would void the point.
    load = ["--rate", "5,8", "--arrival", "constant", "--requests", "8"]
    with scripted(script) as server:
        ran = cli("run", server.url, *SMALL, *load, "--slo", "ttft_p95<1ms")
    assert ran.returncode == 1
    assert ran.stdout.startswith("scripted misses the SLO (ttft_p95<1ms) even at 5 requests a second")
    assert max(map(len, ran.stdout.splitlines())) <= 100
    assert all(part in ran.stdout for part in ("wait p95", "* Too few requests", "Likewise at 8.", r"\x1b[2Jboom"))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--concurrency 0", "--concurrency must be a whole number from 1"),
        ("--concurrency 1,x", "whole numbers such as"),
        ("--rate nan", "--rate must be a number"),
        ("--rate 1 --concurrency 1", "closed loop or --rate"),
        ("--concurrency 8 --max-concurrency 4", "over --max-concurrency"),
        ("--arrival constant", "need --rate"),
        ("--duration soon", "such as 30s"),
        ("--timeout 1h1s", "--timeout must be a number from 0.001 to 3,600 seconds"),
        ("--slo ttft_p95", "cannot be read"),
        ("--no-stream --slo ttft_p95<1s", "can only limit e2e"),
        ("--extra-body [1]", "a JSON object"),
        ("--extra-body {", "line 1"),
        ('--extra-body {"max_tokens":9}', "Use --output-tokens"),
        ('--extra-body {"x":"\\ud800"}', "valid Unicode"),
        ("--tag oops", "key=value"),
        ("--api-key-env NO_SUCH_VARIABLE", "is not set"),
        ("--name a~1", "--name"),
    ],
)
def test_wrong_usage_exits_2_with_the_cause(flags, said):
    ran = CliRunner().invoke(main, ["run", f"127.0.0.1:{free_port()}", *flags.split()])
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert said in ran.stderr


def test_unreachable_server_exits_3_and_stores_no_run():
    ran = cli("run", f"127.0.0.1:{free_port()}")
    assert (ran.returncode, ran.stdout, ran.stderr.splitlines()[-1][:19]) == (3, "", "Error: Cannot reach")
    assert llmdyno.sql("FROM runs") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_keeps_and_reports_what_finished(number):
    with scripted(lambda call: call.tokens() if call.number < 13 else call.stall()) as server:
        run = start(server, "--concurrency", "1,2,4", "--requests", "10", "--workers", "2", "--json")
        until(lambda: len(server.calls) == 15)
        os.killpg(run.pid, number)
        out, errors = run.communicate()
    result = json.loads(out)
    assert (run.returncode, result["status"], result["capacity"], "Traceback" in errors) == (
        130,
        "interrupted",
        1,
        False,
    )
    points = [(point["status"], point["ok"], point["cancelled"], point["errors"]) for point in result["points"]]
    assert points == [("finished", 10, 0, {}), ("interrupted", 3, 2, {})]
    assert shown_without_findings(result["run_id"]) == result


def test_kill_loses_at_most_a_second_ends_the_load_and_reads_interrupted():
    with scripted(lambda call: call.tokens(after=0.02)) as server:
        run = start(server, "--concurrency", "4", "--duration", "60s")
        until(lambda: len(server.calls) > 300)
        [live] = llmdyno.sql("SELECT run_id, status FROM runs")
        workers = psutil.Process(run.pid).children()
        killed_at = time.monotonic()
        run.kill()
        run.communicate()
    until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))
    shown = llmdyno.show(live["run_id"])
    assert (live["status"], shown.status, shown.points[0].status) == ("running", "interrupted", "interrupted")
    assert sum(call.at < killed_at - 1 for call in server.calls) <= shown.points[0].ok <= len(server.calls)


@pytest.mark.parametrize(("after", "gap", "timeout"), [(0.3, 0.02, "0.9s"), (0, 0.6, "9s")])
def test_frozen_client_is_invalid_rather_than_a_slow_server(after, gap, timeout):
    with scripted(lambda call: call.tokens(after, gap)) as server:
        run = start(server, "--concurrency", "4", "--requests", "4", "--timeout", timeout, "--json")
        until(lambda: len(server.calls) == 4)
        time.sleep(0.1)
        os.killpg(run.pid, signal.SIGSTOP)
        time.sleep(1)
        os.killpg(run.pid, signal.SIGCONT)
        [point] = json.loads(run.communicate()[0])["points"]
    assert (run.returncode, point["valid"], point["ok"]) == (1, False, 4)
    assert "read late" in point["warnings"][0]


def test_too_few_file_descriptors_are_the_clients_fault():
    with scripted(lambda call: call.tokens(0.3)) as server:
        command = [*LLMDYNO, "run", server.url, *SMALL, "--concurrency", "80", "--requests", "80", "--json"]
        ran = subprocess.run(["sh", "-c", 'ulimit -n 40; exec "$@"', "sh", *command], capture_output=True)
    [point] = json.loads(ran.stdout)["points"]
    assert (point["valid"], point["errors"], point["ok"] + point["cancelled"]) == (False, {}, 80)
    assert "ulimit -n" in point["warnings"][0]


def test_terminal_shows_live_progress():
    screen, terminal = pty.openpty()
    shown = b""
    with scripted(lambda call: call.tokens(0.05)) as server:
        run = start(
            server, "--concurrency", "2", "--duration", "0.6", stderr=terminal, env=os.environ | {"TERM": "xterm"}
        )
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
        run.communicate()
    os.close(screen)
    assert shown.count(b"2 in flight") > 1


def test_help_imports_nothing_heavy():
    code = "from llmdyno.cli import main; import sys; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "llmdyno.cli.run" in loaded
    assert not loaded & {"numpy", "duckdb", "httpx", "rich", "fastavro", "asyncio", "tokenizers"}
