"""Real faults, which nothing names to llmdyno."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx
import psutil
import pytest

import llmdyno
from llmdyno.records.clock import now_us
from llmdyno.tasks.programs import free_port
from tests.agents import agent
from tests.engines.conftest import llamacpp_server
from tests.waiting import until

# By time, so that a quick machine too is sampled meanwhile.
CROWD = {"name": "crowd", "concurrency": 4, "duration_s": 3, "input_tokens": 2, "output_tokens": 8}
ALONE = {"name": "alone", "concurrency": 1, "duration_s": 4, "input_tokens": 2, "output_tokens": 14}
PREFIXED = {"name": "prefixed", "concurrency": 1, "requests": 2, "warmup": 1, "output_tokens": 2}
PREFIXED |= {"input_tokens": 400, "prefix_hit_rate": 0.995}


@contextmanager
def starved(engine):
    """Three other processes share its one core."""
    usual = engine.cpu_affinity()
    with ExitStack() as stack:
        for thread in engine.threads():
            psutil.Process(thread.id).cpu_affinity(usual[:1])
        for _ in range(3):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-Sc", "while True: pass"]))
            stack.callback(hog.kill)
            psutil.Process(hog.pid).cpu_affinity(usual[:1])
        yield


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Each name has a healthy run, and then one with a fault."""
    home, port = tmp_path_factory.mktemp("faults"), free_port()
    run = partial(llmdyno.run, f"http://127.0.0.1:{port}/v1/completions", home=home)
    with llamacpp_server(port):
        run(**CROWD)
        run(**PREFIXED)
        run(**ALONE)
        [engine] = [child for child in psutil.Process().children(recursive=True) if child.name() == "llama-server"]
        with starved(engine):
            run(**ALONE)
    with llamacpp_server(port, "--parallel", "1"):
        run(**CROWD)
    with llamacpp_server(port, "--no-cache-prompt"):
        run(**PREFIXED)
    return home


def most_slowed(found):
    """A run of under a second may have no sample of the engine, and then its queue is unknown."""
    return max((each for each in found.stages if each.extra_ms is not None), key=lambda each: each.extra_ms).stage


def test_llamacpp_with_too_few_slots_is_a_changed_setting_and_a_queue(store):
    found = llmdyno.explain("crowd", home=store)
    assert found.causes[0].cause == "config_change", found
    assert "total_slots went from 4 to 1" in found.causes[0].evidence
    assert most_slowed(found) == "queue"
    # With no run to hold it against, all that shows is the full batch.
    [note] = (note for note in found.notes if "with no baseline" in note)
    assert "overload" in note and "the batch was full at 1" in note


def test_llamacpp_starved_of_cpu_is_cpu_bound(store):
    found = llmdyno.explain("alone", home=store)
    assert found.causes[0].cause == "cpu_bound", found
    assert most_slowed(found) == "decoder"


def test_llamacpp_without_its_prompt_cache_has_lost_its_prefixes(store):
    found = llmdyno.explain("prefixed", home=store)
    assert found.causes[0].cause == "prefix_cache_loss", found
    assert most_slowed(found) == "kv_cache"


@pytest.mark.parametrize("path", ["/api/generate", "/v1/completions"])
def test_ollama_after_its_model_was_unloaded_is_a_cold_load(ollama, path):
    """Only its own API tells how long the loading took."""
    body = {"model": "smollm2:latest", "prompt": "Count.", "stream": True, "max_tokens": 2}
    with httpx.Client(trust_env=False, timeout=120) as http, agent("--target", ollama, "--proxy", 0) as running:
        for number in range(5):
            if number == 4:
                http.post(f"{ollama}/api/generate", json={"model": body["model"], "keep_alive": 0})
                until(lambda: not http.get(f"{ollama}/api/ps").json()["models"])
                # The agent learns of a load only if it has seen the model gone.
                until(partial(llmdyno.sql, f"FROM host_samples WHERE ts_us > {now_us() + 500_000}"))
            http.post(running.url("the proxy") + path, json=body | {"options": {"num_predict": 2}}).raise_for_status()
        until(lambda: llmdyno.sql("FROM events WHERE kind = 'model_loaded'"))
        running.stop()
    cold, warm = llmdyno.sql("SELECT id FROM requests ORDER BY ts_us DESC LIMIT 2")
    found = llmdyno.explain(cold["id"])
    assert found.causes[0].cause == "cold_load", found
    assert "cold_load" not in [each.cause for each in llmdyno.explain(warm["id"]).causes]
