"""`llmdyno cluster`, on the real daemons."""

import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from llmdyno import settings


def llmdyno_cluster(services, *arguments, code=0):
    """From a store that is not the cluster's."""
    environment = {**os.environ, "LLMDYNO_CLUSTER_DIR": str(services.folder)}
    command = [sys.executable, "-m", "llmdyno", "cluster", *arguments, "--json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def pids(daemons):
    return {daemon["name"]: daemon["pid"] for daemon in daemons}


@pytest.fixture(scope="module")
def daemons(services):
    return {name: psutil.Process(pid) for name, pid in pids(llmdyno_cluster(services, "status")).items()}


def test_no_daemon_listens_beyond_loopback(daemons):
    for name, process in daemons.items():
        # UDP sockets have no state.
        open_to = (psutil.CONN_LISTEN, psutil.CONN_NONE)
        hosts = {each.laddr.ip for each in process.net_connections("inet") if each.status in open_to}
        assert hosts == {"127.0.0.1"}, name


def test_yarn_keeps_its_node_attributes_where_no_other_cluster_does(services):
    assert list((services.folder / "resourcemanager").rglob("nodeattribute.mirror"))


def test_neither_the_daemons_memory_nor_their_heap_limits_reach_8_gb(daemons):
    resident_mb = sum(process.memory_info().rss for process in daemons.values()) / 2**20
    heaps_mb = [int(word[4:-1]) for each in daemons.values() for word in each.cmdline() if word.startswith("-Xmx")]
    assert len(heaps_mb) == len(daemons)
    assert max(resident_mb, sum(heaps_mb)) < 8e9 / 2**20


def test_no_daemon_is_left_with_the_first_compilers_small_code_cache(daemons):
    for name, process in daemons.items():
        java, *words = process.cmdline()
        given = [word for word in words if word.startswith("-XX:")]
        flags = subprocess.run([java, *given, "-XX:+PrintFlagsFinal", "-version"], capture_output=True, text=True)
        assert int(re.search(r"ReservedCodeCacheSize += (\d+)", flags.stdout)[1]) >= 128 << 20, name


def test_a_broker_can_ask_for_a_password_over_tls(secure_broker, monkeypatch):
    from llmdyno.lake import kafka

    for name, value in secure_broker.items():
        monkeypatch.setenv(name, value)
    kafka.ensure_topics(settings.cluster())
    assert kafka.schemas(settings.cluster()) == {}


def test_data_survives_a_failover_and_down_and_up(services, cluster, request):
    from kafka import KafkaConsumer, KafkaProducer, TopicPartition

    from llmdyno.lake.hdfs import Lake
    from llmdyno.lake.kafka import client_options, ensure_topics
    from llmdyno.warehouse.hive import Hive

    ensure_topics(cluster)
    producer = KafkaProducer(**client_options(cluster))
    producer.send(cluster.kafka_topic, b"kept", partition=0).get(120)
    producer.close()
    with Hive(cluster, "default") as hive:
        hive.execute(f"CREATE DATABASE {cluster.hive_database}")
    Lake(cluster).write("before", b"1")

    # Should this fail half way, later tests still need the cluster.
    request.addfinalizer(lambda: llmdyno_cluster(services, "up"))
    running = pids(llmdyno_cluster(services, "status"))
    first = services.active_namenode()
    services.kill(first)
    assert services.active_namenode() != first
    Lake(cluster).write("after", b"2")
    states = {each["name"]: each["state"] for each in llmdyno_cluster(services, "status", code=1)}
    assert states == dict.fromkeys(running, "up") | {first: "down"}
    mended = pids(llmdyno_cluster(services, "up"))
    assert [name for name in running if mended[name] != running[name]] == [first]

    assert sorted(llmdyno_cluster(services, "down")["stopped"]) == sorted(running)
    commands = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if f"-Dllmdyno.daemon={services.folder}/" in command]
    llmdyno_cluster(services, "up")

    assert llmdyno_cluster(services, "env") == services.env
    assert [Lake(cluster).read(name) for name in ("before", "after")] == [b"1", b"2"]
    consumer = KafkaConsumer(**client_options(cluster), auto_offset_reset="earliest", consumer_timeout_ms=120_000)
    consumer.assign([TopicPartition(cluster.kafka_topic, 0)])
    assert next(consumer).value == b"kept"
    consumer.close()
    with Hive(cluster, "default") as hive:
        assert {cluster.hive_database, "llmdyno"} <= {str(*row.values()) for row in hive.rows("SHOW DATABASES")}
