"""One lake, through two runs of `job ingest`: the first while Hive is down, the second after Kafka lost messages."""

import json
import math
import socket
import time
from io import BytesIO
from types import SimpleNamespace

import fastavro
import psutil
import pytest

from llmdyno.lake import kafka, messages
from llmdyno.lake.spool import Spool
from llmdyno.records.packed import pack
from llmdyno.records.schema import schema
from llmdyno.warehouse.duck import Warehouse
from tests.cluster.isolation import isolated
from tests.cluster.topic import job, message, parquet, running, selected, send
from tests.lake.samples import NOON_US
from tests.promises.surface import PRINTED

OURS = schema("requests")
OLDER = OURS | {"fields": OURS["fields"][:15]}
NEWER = OURS | {"fields": [*OURS["fields"], {"name": "mood", "type": ["null", "string"], "default": None}]}
RETYPED = OURS | {"fields": [*OLDER["fields"], {"name": "ttft_ms", "type": "string"}]}
NOVEL = {"type": "record", "name": "Novel", "fields": [{"name": "ts_us", "type": "long"}]}
ASTRAY = NOVEL | {"name": "Astray"}
MISNAMED = NOVEL | {"name": "Misnamed", "fields": [*NOVEL["fields"], {"name": "a b", "type": "long"}]}


def request(name, **fields):
    return {"id": name, "ts_us": NOON_US, "source": "measured", "model_id": "org/m:7b", "status": "ok"} | fields


REQUESTS = [
    request("times", ttft_ms=12.5, chunk_times_us=pack([0, 7, 2**32 - 1]), prompt="naïve ${x} 日本"),
    request("nan", ttft_ms=math.nan, e2e_ms=-math.inf, chunk_times_us=b"", model_id="007"),
    request("next day", ts_us=NOON_US + 43_200_000_000, model_id="/" * 82),
]
SAMPLE = {"id": "s", "ts_us": NOON_US, "source": "measured", "engine": "vllm", "gpus": [0, 1]}
SAMPLE["metrics"] = {"a": 1.5, "b": math.nan}
WHOLE = message(OURS, request("whole"))
DEAD = [
    (None, "no value"),
    (b"", "no Avro header"),
    (b'{"id": "json"}', "no Avro header"),
    (messages.MAGIC + bytes(8) + b"body", "fingerprint 0000000000000000"),
    (WHOLE[:-3], "cut"),
    (WHOLE + b"\0", "not of its schema"),
    (WHOLE[:10] + b"\xfe\xfe\xff\xff\x0e", "cut"),  # A string of 2 GB.
    (WHOLE.replace(b"whole", b"wh\xffle"), "not UTF-8"),
    (message(OURS, request("early", ts_us=-(2**63))), "before 1970"),
    (message(OURS, request("late", ts_us=2**63 - 1)), "after 9999"),
    (message(OURS, request("long", model_id="/" * 83)), "too long"),
    (message("events", request("long", model_id="/" * 83, kind="oom")), "too long"),
    (message(RETYPED, request("retyped", ttft_ms="soon")), "ttft_ms another type"),
    (message(ASTRAY, {"ts_us": NOON_US}), "names a table"),
    (message(MISNAMED, {"ts_us": NOON_US, "a b": 1}), "cannot parse its schema"),
]


@pytest.fixture(scope="module")
def first(services, tmp_path_factory):
    from llmdyno.lake.hdfs import Lake

    scratch, env = tmp_path_factory.mktemp("ingest"), isolated(services)
    with selected(env, scratch / "home") as cluster, socket.socket() as deaf:
        lake = Lake(cluster)
        lake.write("staging/ingest/killed/dt=2026-01-01/half.avro", b"Obj")
        announced = [*(("requests", each) for each in (OURS, OLDER, RETYPED)), ("events", schema("events"))]
        announced += [("engine_samples", schema("engine_samples")), ("novel", NOVEL), ("../batch", ASTRAY)]
        offsets = send(cluster, [value for value, _ in DEAD], [*announced, ("misnamed", MISNAMED)])
        good = [*(message(OURS, each) for each in REQUESTS), message(OLDER, request("older"))]
        send(cluster, [*good, message("engine_samples", SAMPLE), message(NOVEL, {"ts_us": NOON_US})])
        deaf.bind(("127.0.0.1", 0))
        down = f"hive://127.0.0.1:{deaf.getsockname()[1]}"
        ran = job("ingest", "--once", "--batch-records", "15", LLMDYNO_HIVE_URL=down)
        yield SimpleNamespace(
            cluster=cluster,
            lake=lake,
            scratch=scratch,
            ran=ran,
            offsets=offsets,
            letters=json.loads(job("dead", "--json").stdout),
            fresh={table: parquet(lake, f"fresh/{table}", scratch) for table in ("requests", "engine_samples")},
        )


@pytest.fixture(scope="module")
def second(first):
    from kafka import KafkaAdminClient, TopicPartition

    cluster = first.cluster
    gone, _, kept = send(cluster, [message(OURS, request(name)) for name in ("gone", "gone too", "kept")])
    with KafkaAdminClient(**kafka.client_options(cluster)) as admin:
        admin.delete_records({TopicPartition(cluster.kafka_topic, 0): kept})
    with running(first.scratch, "ingest", "--interval", "1s") as (process, hears):
        hears("Landed 1 records")
        send(cluster, [message(NEWER, request("newer", mood="calm"))], [("requests", NEWER)])
        rival = job("ingest", "--once")
        hive = _in_hive(cluster, 6)
        family = psutil.Process(process.pid).children(recursive=True)
        listening = {c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"}
    said = (first.scratch / "said").read_text()
    return SimpleNamespace(gone=gone, rival=rival, hive=hive, family=family, listening=listening, said=said)


def _in_hive(cluster, count):
    from llmdyno.errors import InputError
    from llmdyno.warehouse.hive import Hive

    deadline, found = time.monotonic() + 300, []
    while len(found) < count and time.monotonic() < deadline:
        try:
            with Hive(cluster) as hive:
                found = list(hive.rows("SELECT id, model_id FROM fresh_requests"))
        except InputError:  # The tables are still being made.
            time.sleep(1)
    return found


def _raw(lake, folder):
    return [record for file in lake.files(folder) for record in fastavro.reader(BytesIO(lake.read(file.path)))]


def test_fresh_parquet_holds_what_an_embedded_store_would(first, tmp_path):
    with Spool(tmp_path / "embedded") as spool:
        for each in [*REQUESTS, request("older")]:
            spool.append("requests", each)
        spool.append("engine_samples", SAMPLE)
    with Warehouse(tmp_path / "embedded") as warehouse:
        for table, rows in first.fresh.items():
            assert sorted(rows, key=lambda row: row["id"]) == list(warehouse.rows(f"FROM {table} ORDER BY id"))


def test_each_bad_message_is_a_dead_letter_with_its_bytes_and_reason(first):
    letters = {letter["offset"]: letter for letter in first.letters}
    assert sorted(letters) == first.offsets
    assert all(letter.keys() >= PRINTED["job dead"] for letter in first.letters)
    for offset, (value, reason) in zip(first.offsets, DEAD, strict=True):
        assert reason in letters[offset]["reason"]
        assert letters[offset]["value"] == (None if value is None else value.hex())


def test_a_batch_is_bounded_and_a_hive_that_is_down_holds_back_no_record(first):
    assert "Landed 0 records, and 15 dead letters" in first.ran.stderr
    assert "Landed 6 records." in first.ran.stderr
    assert first.ran.returncode == 3
    assert "Error: All is on HDFS" in first.ran.stderr


def test_what_a_killed_job_half_wrote_is_removed(first):
    assert first.lake.files("staging") == []


def test_raw_keeps_the_fields_and_tables_that_this_version_lacks(first, second):
    records = {record["id"]: record for record in _raw(first.lake, "raw/requests/dt=2026-01-01")}
    assert records.keys() == {"times", "nan", "older", "kept", "newer"}
    assert records["newer"]["mood"] == "calm"
    assert len(records["older"]) == len(OLDER["fields"])
    assert records["times"].items() >= REQUESTS[0].items()
    assert _raw(first.lake, "raw/novel/dt=2026-01-01") == [{"ts_us": NOON_US}]


def test_the_next_run_gives_hive_what_the_last_could_not(second):
    expected = [*REQUESTS, request("older"), request("kept"), request("newer")]
    assert sorted(tuple(row.values()) for row in second.hive) == sorted((e["id"], e["model_id"]) for e in expected)


def test_messages_that_kafka_deleted_unread_are_reported(first, second):
    from llmdyno.lake import dead_letters

    loss = f"Kafka deleted 2 messages from offset {second.gone} on"
    assert loss in second.said
    assert loss in next(dead_letters.newest_first(first.lake))["reason"]


def test_a_second_ingest_is_refused(second):
    assert second.rival.returncode == 2
    assert "Another `job ingest` is running" in second.rival.stderr


def test_spark_listens_only_on_loopback_and_ends_with_the_command(second):
    assert second.listening and second.listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    _, alive = psutil.wait_procs(second.family, 60)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_files_that_a_second_job_deleted_are_not_taken_for_landed(cluster):
    from llmdyno.errors import StoreError
    from llmdyno.lake.hdfs import Lake
    from llmdyno.spark_jobs.staging import Staging

    lake = Lake(cluster)

    def save(url):
        Staging(lake, "ingest").clear()
        lake.write(url.removeprefix(lake.url("") + "/") + "/the last of its files", b"")

    staging = Staging(lake, "ingest")
    with pytest.raises(StoreError, match="deleted while in use"):
        staging.publish(staging.write(SimpleNamespace(save=save), "raw/requests"))


def test_jars_are_copied_to_hdfs_once(cluster, tmp_path):
    from llmdyno.cluster.submit import cached_on_hdfs
    from llmdyno.lake.hdfs import Lake

    own, added, said = tmp_path / "own.jar", tmp_path / "added.jar", []
    own.write_bytes(b"own")
    added.write_bytes(b"added")
    settings, again = (cached_on_hdfs(cluster, [own], [added], said.append) for _ in range(2))
    assert settings == again and len(said) == 1
    lake = Lake(cluster)
    assert lake.read(settings["spark.yarn.jars"].removeprefix(lake.url("") + "/").replace("*", "own")) == b"own"
    assert lake.read(settings["spark.jars"].removeprefix(lake.url("") + "/")) == b"added"
