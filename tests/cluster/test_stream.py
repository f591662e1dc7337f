"""One lake, through two runs of `job stream`. Hive's model_minute must equal an embedded store's."""

import json
import random
from types import SimpleNamespace

import pytest

from llmdyno.lake.spool import Spool
from llmdyno.records.clock import MINUTE_US, now_us
from llmdyno.records.schema import schema
from llmdyno.warehouse.duck import Warehouse
from tests.cluster.isolation import isolated
from tests.cluster.topic import job, message, parquet, selected, send
from tests.promises.surface import PRINTED

TABLES = ("requests", "events", "gpu_samples", "point_versions", "host_samples")


def _traffic(start_us):
    """Two waves of (table, record). The second changes minutes that the first has made, in each way that one can."""
    rng = random.Random(5)

    def record(table, name, at_s, **fields):
        return table, {"id": name, "ts_us": start_us + int(at_s * 1e6), "source": "measured", "node": "n"} | fields

    def request(name, at_s, **fields):
        usual = {"model_id": "org/a", "status": "ok", "input_tokens": 100, "output_tokens": rng.randint(1, 200)}
        usual |= {"ttft_ms": rng.uniform(5, 900), "tpot_ms": rng.uniform(5, 50), "e2e_ms": rng.uniform(1e3, 2e4)}
        return record("requests", name, at_s, **usual | fields)

    def point(version, **fields):
        return record("point_versions", "p", 600, version=version, run_id="r", point_id="p", status="running", **fields)

    steady = [request(f"r{n}", n, model_id=rng.choice(["org/a", "007"])) for n in range(150)]
    rng.shuffle(steady)
    first = [
        *steady[:100],
        *steady[:10],
        request("served", 310),
        request("unnamed", 400, model_id=""),
        point(1),
        request("in a point", 610, run_id="r", point_id="p"),
        record("events", "log line", 902, kind="oom", model_id="org/a"),
        record("host_samples", "of no use here", 0),
    ]
    second = [
        *steady[90:],
        *(record("gpu_samples", f"g{n}", 300 + n, gpu=0, interval_ms=1e3, power_w=200.0) for n in range(60)),
        point(2, valid=False),
        # The same OOM as the log line's, in the minute before it.
        request("oom", 897, status="oom", e2e_ms=1e3),
    ]
    return first, second, request("too late", -5 * 3600)


@pytest.fixture(scope="module")
def story(services, tmp_path_factory):
    from llmdyno.lake.hdfs import Lake
    from llmdyno.warehouse.hive import Hive

    scratch = tmp_path_factory.mktemp("stream")
    # Its 16 minutes lie in one hour, and so in one day's partition, whenever the test runs.
    first, second, late = _traffic((now_us() // MINUTE_US - 30) // 30 * 30 * MINUTE_US)
    with selected(isolated(services), scratch / "home") as cluster:
        lake = Lake(cluster)

        def run(records):
            send(cluster, [b"garbage", *(message(*each) for each in records)], [(t, schema(t)) for t in TABLES])
            ran = job("stream", "--once", "--json")
            assert ran.returncode == 0, ran.stderr
            return json.loads(ran.stdout)

        results = [run([*first, late])]
        # As if it had run for hours.
        for file in lake.files("speed"):
            for number in range(31):
                lake.write(f"{file.path}-{number}", lake.read(file.path))
        lake.write("recent/requests/minute=1/old.parquet", b"")
        results.append(run(second))
        with Hive(cluster) as hive:
            served = list(hive.rows("SELECT * FROM model_minute"))
    with Spool(scratch / "embedded") as spool:
        for table, record in {(each[1]["id"], each[1].get("version")): each for each in first + second}.values():
            spool.append(table, record | {"model_id": record.get("model_id") or None})
    with Warehouse(scratch / "embedded") as warehouse:
        expected = list(warehouse.rows("FROM model_minute"))
    return SimpleNamespace(lake=lake, scratch=scratch, results=results, served=served, expected=expected)


def _assert_same(rows, expected):
    assert sorted(row["id"] for row in rows) == sorted(row["id"] for row in expected)
    by_id = {row["id"]: row for row in rows}
    for row in expected:
        near = {name: pytest.approx(v, rel=1e-9) if isinstance(v, float) else v for name, v in row.items()}
        assert {name: by_id[row["id"]][name] for name in row} == near


def test_minutes_are_exact_in_spite_of_duplicates_disorder_and_a_restart(story):
    _assert_same(story.served, story.expected)
    assert sum(row["requests"] for row in story.served) == 150 + 3
    assert sum(row["oom_count"] for row in story.served) == 1
    assert [row["energy_j"] for row in story.served if row["energy_j"]] == [pytest.approx(200 * 60)]


def test_a_record_beyond_the_horizon_is_counted_and_left_to_the_batch_job(story):
    assert [result["left_to_the_batch_job"] for result in story.results] == [1, 0]


def test_the_totals_have_the_promised_keys(story):
    assert all(result.keys() >= PRINTED["job stream"] for result in story.results)


def test_old_state_is_deleted_and_small_files_are_merged(story):
    assert story.lake.files("recent/requests/minute=1") == []
    merged = [file.path for file in story.lake.files("speed") if "/merged-" in file.path]
    _assert_same([row for path in merged for row in parquet(story.lake, path, story.scratch)], story.expected)
