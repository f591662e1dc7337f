"""One real llama.cpp, watched in both modes at once. It is slowed and then killed, and so is `job stream`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import msgspec
import psutil
import pytest

from llmdyno.alerts.notify.ledger import Ledger
from llmdyno.records.clock import now_us
from llmdyno.records.schema import schema
from llmdyno.tasks.programs import free_port
from llmdyno.tasks.watch.reading import read_config
from llmdyno.tasks.watch.replay import replay
from llmdyno.tasks.watch.shelf import Shelf
from tests.agents import agent
from tests.alerts import fleet
from tests.cluster.fleet import Program
from tests.cluster.isolation import isolated
from tests.cluster.topic import job, message, selected, send
from tests.engines.conftest import llamacpp_server
from tests.lake.samples import write
from tests.promises.surface import PRINTED
from tests.receivers import alertmanager, webhook
from tests.repeating import repeating

pytestmark = pytest.mark.engine

MODES = ("embedded", "cluster")
LLMDYNO = [sys.executable, "-m", "llmdyno"]
QUICK = {"window": 2, "baseline": 10, "windows": 2, "resolve_after": 4}
RULES = {"latency_spike": QUICK | {"times": 2}, "token_rate_drop": QUICK, "engine_down": {"resolve_after": 2}}
# However busy this machine is, a notification then has its diagnosis.
WAITS = {"lateness": 4, "diagnosis_wait": 300}


def first_told(hook, node, rule):
    return next((alert for alert in hook.alerts() if (alert["node"], alert["rule"]) == (node, rule)), None)


def has_saved(hook, shelf):
    """Whether the job's ledger has all that the hook was told."""
    ledger = msgspec.json.decode(shelf.read("notified.json"), type=dict[str, Ledger])["webhook/webhook"]
    firing = {key for key, entry in ledger.entries.items() if entry.told_s}
    return all(a["id"] in ledger.settled or (a["status"] == "firing" and a["id"] in firing) for a in hook.alerts())


def loading(url):
    def ask():
        body = {"prompt": "Count: one two", "max_tokens": 6, "ignore_eos": True, "stream": True, "model": "smollm2"}
        with suppress(httpx.HTTPError):
            httpx.post(f"{url}/v1/completions", json=body, trust_env=False, verify=False, timeout=60)
        time.sleep(0.3)

    return repeating(ask)


def slowed(engine):
    def stutter():
        engine.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        engine.send_signal(signal.SIGCONT)
        time.sleep(0.025)

    return repeating(stutter)


def outage(paged, mode):
    """What Alertmanager passed on of it."""
    return [
        a["status"] for a in paged.alerts() if (a["labels"]["alertname"], a["labels"]["node"]) == ("engine_down", mode)
    ]


@pytest.fixture(scope="module")
def story(services, tmp_path_factory):
    scratch, port = tmp_path_factory.mktemp("alerts"), free_port()
    simulated = fleet.records(int(time.time()) - fleet.LENGTH_S - 60)
    write(scratch / "simulated", **fleet.by_table(simulated))
    with ExitStack() as stack:
        hooks = {mode: stack.enter_context(webhook()) for mode in MODES}
        paged = stack.enter_context(webhook())
        manager = stack.enter_context(alertmanager(scratch, paged.url))
        envs = {"embedded": os.environ | {"LLMDYNO_HOME": str(scratch / "embedded")}}
        cluster = stack.enter_context(selected(isolated(services), scratch / "cluster"))
        envs["cluster"] = dict(os.environ)
        for mode in MODES:
            routes = [{"kind": "webhook", "url": hooks[mode].url}, {"kind": "alertmanager", "url": manager.url}]
            (scratch / f"{mode}.yaml").write_text(json.dumps(WAITS | {"rules": RULES, "notify": routes}))
            envs[mode]["LLMDYNO_ALERTS_FILE"] = str(scratch / f"{mode}.yaml")

        def start(mode, *arguments):
            return stack.enter_context(Program(SimpleNamespace(command=LLMDYNO, env=envs[mode]), *arguments))

        def ask(mode, *arguments):
            ran = subprocess.run([*LLMDYNO, "alerts", *arguments, "--json"], env=envs[mode], capture_output=True)
            assert ran.returncode == 0, ran.stderr
            return json.loads(ran.stdout)

        def ask_why(mode, ref):
            ran = subprocess.run([*LLMDYNO, "explain", ref, "--json"], env=envs[mode], capture_output=True)
            assert ran.returncode == 0, ran.stderr
            return json.loads(ran.stdout)

        def told(mode, rule, status):
            return [a for a in hooks[mode].alerts() if (a["node"], a["rule"], a["status"]) == (mode, rule, status)]

        def all_told(mode, status):
            return all(told(mode, rule, status) for rule in ("latency_spike", "token_rate_drop"))

        def settled(mode):
            own = Counter(
                alert["id"] for alert in hooks[mode].alerts() if alert["node"] == mode and alert["rule"] in RULES
            )
            if not (down := told(mode, "engine_down", "resolved")) or min(own.values()) < 2:
                return False
            # One that waits for its diagnosis is listed, and not told yet.
            fired = (a for a in ask(mode, "status")["alerts"] if a["node"] == mode and a["rule"] in RULES)
            return all(own[a["id"]] >= 2 for a in fired if a["fired_us"] and a["fired_us"] < down[0]["resolved_us"])

        # With repeats, the second lot of which comes in another micro-batch.
        values = [message(*row) for row in simulated]
        send(cluster, [*values[:9000], *values[8500:]], [(table, schema(table)) for table in fleet.by_table(simulated)])
        flags = ("job", "stream", "--interval", "1h", "--batch-records", "9000", "--master", "local[2]")
        stream, serve = start("cluster", *flags), start("embedded", "serve", "--port", "0")
        stream.hears("Resolved: gpu_fault on hot")
        stream.hears("records into model_minute")
        stream.until(lambda: all(first_told(hooks["cluster"], *each) for each in fleet.CAUSES))
        silence = ask("cluster", "silence", "--rule", "slo_burn", "--node", "cluster")
        with llamacpp_server(port):
            [engine] = [child for child in psutil.Process().children(recursive=True) if child.name() == "llama-server"]
            agents = []
            for mode in MODES:
                unset = {name: "" for name in os.environ if name not in envs[mode]}
                own = agent("--port", port, "--proxy", 0, "--node", mode, env=envs[mode] | unset, interval="1")
                agents.append(stack.enter_context(own))
                stack.enter_context(loading(agents[-1].url("the proxy")))
            time.sleep(QUICK["baseline"] + 6)
            with slowed(engine):
                slowed_us = now_us()
                stream.until(lambda: all(all_told(mode, "firing") for mode in MODES))
            # What was delivered is sent again if a kill comes before that is saved.
            stream.kill_while(lambda: has_saved(hooks["cluster"], Shelf(scratch / "cluster")))
            engine.kill()
        stream = start("cluster", *flags)
        stream.until(lambda: all(outage(paged, mode) for mode in MODES))
        with llamacpp_server(port):
            stream.until(lambda: all(map(settled, MODES)))
            stream.until(lambda: all("resolved" in outage(paged, mode) for mode in MODES))
            status = ask("cluster", "status")
            for each in agents:
                each.stop()
        stream.stop(), serve.stop()
        assert (landed := job("ingest", "--once", "--json")).returncode == 0, landed.stderr
        assert json.loads(landed.stdout).keys() >= PRINTED["job ingest"]
        # One that fired just as the job was stopped may have no diagnosis.
        *_, diagnosed = (alert for alert in told("cluster", "latency_spike", "firing") if "diagnosis" in alert)
        yield SimpleNamespace(
            hooks=hooks,
            paged=paged,
            silence=silence,
            status=status,
            slowed_us=slowed_us,
            listed={mode: ask(mode, "list") for mode in MODES},
            replayed={mode: ask(mode, "replay") for mode in MODES},
            shown=ask("cluster", "show", diagnosed["id"]),
            explained=ask_why("cluster", first_told(hooks["cluster"], "hot", "gpu_fault")["id"]),
            on_duckdb=replay(read_config(str(scratch / "cluster.yaml")), None, None, scratch / "simulated"),
        )


def own(alerts, mode):
    return [alert for alert in alerts if alert["node"] == mode and alert["rule"] in RULES]


@pytest.mark.parametrize("mode", MODES)
def test_slowing_and_killing_it_fires_notifies_and_resolves_each_once(story, mode):
    listed = own(story.listed[mode], mode)
    assert {
        alert["rule"] for alert in listed if alert["resolved_us"] and alert["resolved_us"] > story.slowed_us
    } == set(RULES)
    [down] = [alert for alert in listed if alert["rule"] == "engine_down"]
    told = own(story.hooks[mode].alerts(), mode)
    assert set(Counter((alert["id"], alert["status"]) for alert in told).values()) == {1}
    # One that fired later, of the machine's own noise, may have been cut off by the stop.
    told, listed = ([a for a in each if a["fired_us"] < down["resolved_us"]] for each in (told, listed))
    assert {(a["id"], a["status"]) for a in told} == {(a["id"], s) for a in listed for s in ("firing", "resolved")}


@pytest.mark.parametrize("mode", MODES)
def test_alertmanager_passes_the_outage_on(story, mode):
    assert outage(story.paged, mode) == ["firing", "resolved"]


@pytest.mark.parametrize("mode", MODES)
def test_the_outage_is_the_one_that_a_replay_finds(story, mode):
    live, replayed = (
        [a["id"] for a in own(each[mode], mode) if a["rule"] == "engine_down"]
        for each in (story.listed, story.replayed)
    )
    assert live == replayed


def test_spark_and_both_replays_give_the_same_alerts_from_the_same_records(story):
    def told(alerts):
        fields = ("id", "rule", "node", "model_id", "fired_us", "resolved_us", "summary")
        return sorted([alert[name] for name in fields] for alert in alerts if alert["node"] in fleet.FAULTS)

    expected = told(alert.record() for alert in story.on_duckdb)
    assert len(expected) >= 10
    assert told(story.listed["cluster"]) == told(story.replayed["cluster"]) == expected


def test_a_silence_reaches_the_job_through_kafka_and_outlives_its_kill(story):
    assert [silence["id"] for silence in story.status["silences"]] == [story.silence["id"]]
    assert ("slo_burn", "cluster") not in {(alert["rule"], alert["node"]) for alert in story.hooks["cluster"].alerts()}


def test_the_evidence_reaches_the_lake(story):
    assert story.shown["evidence"]["slowest_requests"] and story.shown["evidence"]["engine_samples"]


@pytest.mark.parametrize(("node", "rule"), fleet.CAUSES)
def test_the_job_diagnoses_a_fault_from_kafka_for_its_notification(story, node, rule):
    diagnosis = first_told(story.hooks["cluster"], node, rule)["diagnosis"]
    assert diagnosis["causes"][0]["cause"] == fleet.CAUSES[node, rule]


@pytest.mark.parametrize("mode", MODES)
def test_the_real_engines_alerts_are_told_with_a_diagnosis(story, mode):
    # One that fired just as the job was stopped could not wait for it, so each rule needs only one.
    told = own(story.hooks[mode].alerts(), mode)
    assert {alert["rule"] for alert in told if "diagnosis" in alert} == set(RULES)


def test_the_diagnosis_reaches_the_lake_and_explain_reads_the_lake(story):
    diagnosis = story.shown["diagnosis"]
    assert diagnosis["period"] and diagnosis["baseline"] and not diagnosis["simulated"]
    assert "engine_samples" not in [each["source"] for each in diagnosis["missing"]]
    assert story.explained["causes"][0]["cause"] == "throttling"
