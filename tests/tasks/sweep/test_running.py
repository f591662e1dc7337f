import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import llmdyno
from llmdyno.errors import InputError
from llmdyno.tasks.compare import measured
from llmdyno.tasks.progress import Progress
from llmdyno.tasks.sweep.running import sweep
from llmdyno.tasks.views.reader import Reader
from llmdyno.tasks.views.runs.sweeps import find_sweep
from tests.scripted import scripted
from tests.waiting import until

ROOT = Path(__file__).parents[3]
SWEEP = [sys.executable, "-m", "llmdyno", "sweep"]
HARD, EASY = ({"name": name, "input_tokens": 8, "output_tokens": n} for name, n in (("hard", 7), ("easy", 5)))
LOAD = {"concurrency": [1, 2], "requests": 3}


def engine(fault, *words, **keys):
    launch = [sys.executable, str(Path(__file__).with_name("engine.py")), "{port}", fault, *words]
    return {"name": fault, "launch": launch, "env": {"PYTHONPATH": str(ROOT)}, "tokenizer": "none", **keys}


def events():
    return llmdyno.sql("FROM events ORDER BY ts_us")


def finished_levels(run_id):
    rows = llmdyno.sql("FROM points WHERE status = 'finished' ORDER BY ts_us")
    return [row["concurrency"] for row in rows if row["run_id"] == run_id]


def all_ended(folder):
    for pid in map(int, (folder / "pids").read_text().split()):
        try:
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            pass
    return True


@pytest.mark.parametrize(("fault", "kind"), [("crash", "down"), ("oom", "oom")])
def test_failed_engine_is_restarted_and_its_cell_goes_on(write, tmp_path, fault, kind):
    [cell] = sweep(write(targets=[engine(fault)], workloads=[HARD], load=LOAD)).cells
    assert (cell.status, finished_levels(cell.run_id)) == ("finished", [1, 2])
    assert [event["kind"] for event in events()] == ["model_loaded", kind, "restart", "model_loaded"]
    assert events()[1]["run_id"] == cell.run_id
    until(lambda: all_ended(tmp_path))


@pytest.mark.parametrize("fault", ["always", "slowly"])
def test_engine_that_keeps_dying_costs_only_that_cell(write, fault):
    load = {"concurrency": 1, "requests": 5}
    result = sweep(write(targets=[engine(fault)], workloads=[HARD, EASY], load=load, retries=1))
    assert ([cell.status for cell in result.cells], result.passed) == (["failed", "finished"], False)
    assert "exit status was 11. It said: segmentation fault" in result.cells[0].summary
    assert [event["kind"] for event in events()].count("down") == 2


def test_engines_that_never_serve_are_given_up_once_for_all_their_cells(write):
    silent = {"name": "silent", "launch": ["sh", "-c", "exec sleep 100", "{port}"], "start_timeout": "100ms"}
    result = sweep(write(targets=[engine("no-room"), silent], workloads=[HARD, EASY], retries=1))
    assert {(cell.status, cell.run_id) for cell in result.cells} == {("failed", None)}
    assert [event["kind"] for event in events()] == ["oom", "oom", "down", "down"]
    assert "did not serve in 0.1 s" in result.cells[3].summary


def test_server_already_on_the_port_is_not_measured_in_the_engines_place(write):
    with scripted() as server:
        target = {"name": "t", "launch": "sleep 100", "url": server.url}
        [cell] = sweep(write(targets=[target], retries=0)).cells
    assert (cell.status, cell.run_id) == ("failed", None)
    assert "already listens" in cell.summary


def test_detached_engine_is_measured_and_stopped_and_no_secret_is_kept(write, home, tmp_path, monkeypatch):
    monkeypatch.setenv("PASS", "s3cret-one")
    monkeypatch.setenv("HF_TOKEN", "s3cret-two")
    target = engine("none", "${PASS}", "{word}", settings={"word": "a b; touch pwned"}, stop="touch stopped")
    target["launch"] = ["sh", "-c", '"$@" &', "sh", *target["launch"]]
    [cell] = sweep(write(targets=[target], workloads=[EASY], load=LOAD)).cells
    assert (cell.status, (tmp_path / "stopped").exists(), (tmp_path / "pwned").exists()) == ("finished", True, False)
    [log] = home.glob("sweeps/*/*.log")
    assert "arguments: ['${PASS}', 'a b; touch pwned'] ${HF_TOKEN}" in log.read_text()
    assert not any(b"s3cret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_stopped_sweep_leaves_no_engine_and_resumes_without_repeats(write, tmp_path, number, status):
    keys = {"targets": [engine("hang", stop="touch stopped")], "workloads": [EASY, HARD], "load": LOAD}
    with subprocess.Popen([*SWEEP, write(**keys)], stderr=subprocess.PIPE, text=True) as child:
        try:
            sweep_id = child.stderr.readline().split()[-1]
            until(lambda: (tmp_path / "mended").exists())
            until(lambda: len(llmdyno.sql("FROM points WHERE status = 'finished'")) == 3)
            with pytest.raises(InputError, match="still running"):
                sweep(write(**keys), resume=sweep_id)
        finally:
            child.send_signal(number)
        assert child.wait() == status
    until(lambda: all_ended(tmp_path) and (tmp_path / "stopped").exists())
    with pytest.raises(InputError, match="'hang / hard' is not what it was"):
        sweep(write(**keys | {"workloads": [EASY, HARD | {"input_tokens": 9}]}), resume=sweep_id)
    result = sweep(write(**keys), resume=sweep_id[:5])
    assert (result.sweep_id, result.status, len(llmdyno.sql("FROM runs"))) == (sweep_id, "finished", 2)
    assert [finished_levels(cell.run_id) for cell in result.cells] == [[1, 2], [1, 2]]
    assert "did not finish" not in str(result.cells[1].warnings)


def test_a_plans_name_is_not_that_of_a_sweep_stopped_between_two_cells(write, home):
    class Stopping(Progress):
        def say(self, text):
            if text.startswith("Cell 2"):
                raise KeyboardInterrupt

    with scripted() as server:
        plan = write(targets=[{"name": "a", "url": server.url, "tokenizer": "none"}], workloads=[EASY, HARD], load=LOAD)
        stopped = sweep(plan, progress=Stopping())
        with pytest.raises(InputError, match="0 ran to the end"):
            measured([stopped.name])
        assert find_sweep(Reader.of(home), stopped.sweep_id).unfinished
        sweep(plan, resume=stopped.sweep_id)
    assert len(measured([stopped.name])) == 2 and not find_sweep(Reader.of(home), stopped.sweep_id).unfinished


def test_unknown_sweep_and_missing_program_are_refused_before_anything_runs(write):
    with pytest.raises(InputError, match="No sweep in"):
        sweep(write(targets=[engine("none")]), resume="../..")
    with pytest.raises(InputError, match=r"no program '\./gone'"):
        sweep(write(targets=[engine("none"), {"name": "b", "launch": "./gone {port}"}]))
    assert not events()


def test_simulator_example_runs_and_is_saved(tmp_path):
    command = [*SWEEP, ROOT / "examples/simulator.yaml", "--json", "--save", tmp_path / "saved"]
    done = subprocess.run(command, capture_output=True, text=True)
    result, runs = json.loads(done.stdout), llmdyno.sql("FROM runs ORDER BY ts_us")
    assert done.returncode == (0 if result["passed"] else 1)
    assert [(cell["run_id"], cell["status"]) for cell in result["cells"]] == [(r["run_id"], "finished") for r in runs]
    assert [run["engine_settings"]["batch"] for run in runs] == ["2", "2", "8", "8"]
    assert all(run["sweep_id"] == result["sweep_id"] and run["model_load_s"] > 0 for run in runs)
    assert [(event["kind"], event["source"]) for event in events()] == [("model_loaded", "simulated")] * 2
    assert (tmp_path / "saved").stat().st_size


def test_capacity_example_ranks_the_cheaper_token_first():
    said = subprocess.run([*SWEEP, ROOT / "examples/cheapest.yaml"], capture_output=True, text=True).stdout
    assert "chat (simulated, and ranked apart from anything measured), by cost per million" in said
    # Which machine wins is left open: a busy host lowers either's capacity.
    costs = [float(line.split()[-1].replace(",", "")) for line in said.splitlines() if line[:2] in ("1 ", "2 ")]
    assert costs[0] == min(costs) > 0


def test_a_literal_key_is_hidden(write, home):
    echo = [sys.executable, "-c", "import sys; sys.exit(str(sys.argv))", "{port}"]
    launch = [*echo, "--api-key", "s3cret-a", "--hf-token=s3cret-b", "--max-tokens", "4096"]
    [cell] = sweep(write(targets=[{"name": "t", "launch": launch}], retries=0)).cells
    assert "'${API_KEY}', '--hf-token=${HF_TOKEN}', '--max-tokens', '4096'" in cell.summary
    assert not any(b"s3cret" in path.read_bytes() for path in home.rglob("*") if path.is_file())
