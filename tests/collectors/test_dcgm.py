import math
from contextlib import ExitStack
from pathlib import Path
from random import Random

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmdyno.analysis.usage import Usage
from llmdyno.collectors import dcgm
from llmdyno.collectors.collector import Replica
from llmdyno.collectors.dcgm import DcgmCollector
from llmdyno.collectors.dcgm_page import readings
from llmdyno.errors import UnreachableError
from llmdyno.lake.spool import Spool
from llmdyno.tasks.simulate import simulated_server
from llmdyno.wire.prometheus import PageReader
from tests.collectors.gpu_watch import START_US, Watch, column, pick
from tests.scripted import scripted

CAPTURE = Path(__file__).parents[3] / "shared/data/metrics/dcgm/metrics.txt"
ENERGY, MIB = "TOTAL_ENERGY_CONSUMPTION", 1 << 20


def gpu(index=0, /, labels="", host="pod-1", uuid=None, **figures):
    names = f'gpu="{index}",UUID="{uuid or f"GPU-{index}"}",modelName="NVIDIA L4",Hostname="{host}"{labels}'
    return "".join(
        f"DCGM_FI_{'' if name.startswith('PROF') else 'DEV_'}{name}{{{names}}} {value}\n"
        for name, value in figures.items()
    )


class Exporter:
    """Serves whichever page it was last given."""

    def __init__(self, stack, spool):
        self._stack, self._spool, self.page = stack, spool, ""
        self.url = stack.enter_context(scripted(pages={"/metrics": self._answer})).url

    def _answer(self, call):
        self.page(call) if callable(self.page) else call.answer(self.page.encode())

    def watch(self, url=None, replicas=(), node=None):
        http = self._stack.enter_context(httpx.Client(verify=False, trust_env=False))
        said = []
        return Watch(DcgmCollector(url or f"{self.url}/metrics", http, replicas, said.append, node), said, self._spool)

    def play(self, *pages, **options):
        """One page a second."""
        watch, rows = self.watch(**options), []
        for second, self.page in enumerate(pages):
            rows += watch.at(second)
        return watch, rows


@pytest.fixture(scope="module")
def spool(tmp_path_factory):
    with Spool(tmp_path_factory.mktemp("home")) as spool:
        yield spool


@pytest.fixture
def exporter(spool):
    with ExitStack() as stack:
        yield Exporter(stack, spool)


def old_page(n):
    return gpu(
        labels=',DCGM_FI_DRIVER_VERSION="570.1"',
        GPU_UTIL=100,
        MEM_COPY_UTIL=29,
        PROF_GR_ENGINE_ACTIVE=0.57,
        POWER_USAGE=61.5,
        FB_USED=2048,
        FB_FREE=20000,
        FB_RESERVED=500,
        GPU_TEMP=60,
        MEMORY_TEMP=65,
        SM_CLOCK=1980,
        MEM_CLOCK=6251,
        CLOCK_THROTTLE_REASONS=0x21,
        TOTAL_ENERGY_CONSUMPTION=2**31 + 61500 * n,
        XID_ERRORS=0,
        ECC_DBE_VOL_TOTAL=n,
        ENFORCED_POWER_LIMIT=72,
        NVLINK_REPLAY_ERROR_COUNT_TOTAL=2 * n,
        NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL=3 * n,
    )


def new_page(n):
    return gpu(
        labels=',DCGM_FI_SYSTEM_DRIVER_VERSION="570.1"',
        GPU_UTIL_RATIO=1,
        MEMORY_UTIL_RATIO=0.29,
        PROF_GR_ENGINE_UTIL_RATIO=0.57,
        BOARD_POWER_WATTS=61.5,
        FB_USED_BYTES=2048 * MIB,
        FB_CAPACITY_BYTES=22548 * MIB,
        GPU_TEMP_CELSIUS=60,
        MEMORY_TEMP_CELSIUS=65,
        SM_CLOCK_HERTZ=1.98e9,
        MEMORY_CLOCK_HERTZ=6.251e9,
        CLOCKS_EVENT_REASONS=0x21,
        GPU_ENERGY_JOULES_TOTAL=2**31 / 1000 + 61.5 * n,
        XID_ERROR=0,
        ECC_DBE_VOL_TOTAL=n,
        ENFORCED_POWER_LIMIT=72,
        NVLINK_REPLAY_ERROR_TOTAL=2 * n,
        NVLINK_CRC_FLIT_ERROR_TOTAL=3 * n,
    )


@pytest.mark.parametrize("page", [old_page, new_page, lambda n: old_page(n) + new_page(n)], ids=["old", "new", "both"])
def test_old_and_new_names_and_units_give_the_same_row(exporter, page):
    watch, rows = exporter.play(*map(page, range(3)))
    assert rows[2] == {
        "ts_us": START_US + 2_000_000,
        "source": "measured",
        "gpu": 0,
        "uuid": "GPU-0",
        "gpu_name": "NVIDIA L4",
        "interval_ms": 1000,
        "util_pct": 100,
        "memory_util_pct": 29,
        "engine_active_pct": 57,
        "memory_used_mb": 2048,
        "memory_total_mb": 22548,
        "power_w": 61.5,
        "power_limit_w": 72,
        "energy_j": 61.5,
        "temperature_c": 60,
        "memory_temperature_c": 65,
        "sm_clock_mhz": 1980,
        "memory_clock_mhz": 6251,
        "throttle_reasons": "thermal",
        "xid_errors": 0,
        "ecc_errors": 1,
        "nvlink_errors": 5,
    }
    assert (watch.collector.driver, watch.collector.hardware) == ("570.1", "1 x L4")
    assert watch.said == watch.events == []


def test_a_utilisation_ratio_that_may_be_a_percentage_is_never_misread(exporter):
    _, rows = exporter.play("".join(gpu(n, GPU_UTIL_RATIO=value) for n, value in enumerate([0, 0.07, 1, 97])))
    assert column(rows, "util_pct") == [0, 7, None, 97]


def test_blank_markers_are_null(exporter):
    blanks = [2147483632, 2147483635, 9223372036854775794, "140737488355328.0", "140737488355330.0", 4294967295]
    blanks += ["NaN", "+Inf", -1, "<<<NULL>>>"]
    names = ("GPU_UTIL", "POWER_USAGE", "FB_USED", "XID_ERRORS", "CLOCKS_EVENT_REASONS", "ECC_DBE_VOL_TOTAL", ENERGY)
    watch, rows = exporter.play(*(gpu(GPU_TEMP=44, MEMORY_TEMP=0, **dict.fromkeys(names, blank)) for blank in blanks))
    known = {"ts_us", "source", "gpu", "uuid", "gpu_name", "interval_ms", "temperature_c"}
    assert column(rows, "temperature_c") == [44] * len(blanks)
    assert {name for row in rows for name, value in row.items() if value is not None} == known
    assert watch.events == []


@pytest.mark.parametrize("utilisation", [{}, {"GPU_UTIL": 0}, {"GPU_UTIL": "N/A"}], ids=["absent", "zero", "na"])
def test_mig_has_activity_for_each_instance_and_nothing_is_counted_twice(exporter, utilisation):
    def page(n):
        board = {"POWER_USAGE": 300, ENERGY: 300_000 * n, "XID_ERRORS": 31 * (n == 3), "FB_FREE": 100, **utilisation}
        return "".join(
            gpu(labels=f',GPU_I_PROFILE="1g.10gb",GPU_I_ID="{id_}"', PROF_GR_ENGINE_ACTIVE=busy, FB_USED=used, **board)
            for id_, busy, used in [(0, 0.9, 9000), (7, 0.1, 500)]
        )

    watch, rows = exporter.play(*map(page, (1, 2, 3)))
    rows = rows[-3:]
    assert column(rows, "mig_instance") == [None, 0, 7]
    assert column(rows, "util_pct") == column(rows, "memory_total_mb") == [None] * 3
    assert column(rows, "engine_active_pct") == [None, 90, 10]
    assert column(rows, "power_w") == column(rows, "energy_j") == [300, None, None]
    assert column(rows, "memory_used_mb") == [9500, None, None]
    assert column(rows, "mig_memory_total_mb") == [None, 9100, 600]
    assert (len(watch.events), watch.collector.hardware) == (1, "1 x L4")


def test_a_gpu_that_pods_share_is_one_row(exporter):
    _, rows = exporter.play("".join(gpu(labels=f',pod="{pod}"', POWER_USAGE=70) for pod in "ab"))
    assert column(rows, "power_w") == [70]


@pytest.mark.parametrize(
    "whole",
    [{"GPU_UTIL": 90, "FB_USED": 8000}, {"GPU_UTIL_RATIO": 0.9, "FB_USED_BYTES": 8000 * MIB}],
    ids=["old", "new"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_pods_share_of_a_gpu_is_not_the_gpus_figure(exporter, whole, order):
    shares = [gpu(labels=f',pod="{pod}",vgpu="0"', GPU_UTIL=5, FB_USED=700, POWER_USAGE=70) for pod in "ab"]
    _, (row,) = exporter.play("".join([gpu(**whole), *shares][::order]))
    assert pick(row, "util_pct", "memory_used_mb", "power_w") == (90, 8000, 70)


def test_a_sticky_xid_is_a_note_and_only_another_code_is_an_event(exporter):
    watch, rows = exporter.play(*(gpu(XID_ERRORS=code) for code in (31, 31, 2147483632, 31, 79, 79)))
    assert [pick(event, "kind", "gpu", "code") for event in watch.events] == [("note", 0, 31), ("xid", 0, 79)]
    assert "before sampling began" in watch.events[0]["message"]
    assert column(rows, "xid_errors") == [None, None, None, None, 1, None]


def test_an_xid_series_that_appears_later_is_new(exporter):
    watch, _ = exporter.play(gpu(GPU_TEMP=40), gpu(GPU_TEMP=40) + gpu(labels=',err_code="13"', XID_ERRORS=13))
    assert [pick(event, "kind", "code") for event in watch.events] == [("xid", 13)]


def test_a_slow_exporter_gives_few_rows_whose_energy_fits_their_interval(exporter):
    # 200 W, refreshed every 30 s; the first page is 29 s old.
    watch, rows = exporter.play(*(gpu(**{ENERGY: 10**9 + 6_000_000 * ((second + 29) // 30)}) for second in range(62)))
    assert column(rows, "interval_ms") == [None, 1000, 30_000, 30_000]
    assert column(rows, "energy_j") == [None, None, 6000, 6000]
    assert len({sentence for sentence in watch.said if "--collect-interval 1000" in sentence}) == 1


def test_a_slow_exporters_refresh_that_failed_scrapes_hid_gives_no_energy(exporter):
    watch, rows = exporter.watch(), []
    for second in range(0, 151, 5):
        exporter.page = gpu(**{ENERGY: 10**9 + 6_000_000 * (second // 30)})
        if second in (60, 65):
            exporter.page = ""
            with pytest.raises(UnreachableError):
                watch.at(second)
        else:
            rows += watch.at(second)
    assert column(rows, "interval_ms") == [None, 30_000, 40_000, 20_000, 30_000, 30_000]
    assert column(rows, "energy_j") == [None, None, None, None, 6000, 6000]


def test_one_late_refresh_is_no_reason_to_complain(exporter):
    watch, rows = exporter.play(*map(old_page, (0, 1, 1, 3)))
    assert pick(rows[-1], "interval_ms", "energy_j") == (2000, 123)
    assert watch.said == []


def test_an_exporter_without_throttle_reasons_gets_the_mend(exporter):
    watch, _ = exporter.play(gpu(GPU_TEMP=40))
    assert "add DCGM_FI_DEV_CLOCKS_EVENT_REASONS" in watch.said[0]


def test_counters_that_restart_count_from_zero(exporter):
    _, rows = exporter.play(*(gpu(ECC_DBE_VOL_TOTAL=n, **{ENERGY: 1000 * n}) for n in (900, 1000, 1200, 50)))
    assert column(rows, "energy_j")[2:] == column(rows, "ecc_errors")[2:] == [200, 50]


def endless(call):
    call.begin()
    while True:
        call.write(b"#" * 65536)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("", "shows no GPU"),
        ("<html>It works</html>", "shows no GPU"),
        (lambda call: call.answer(b"", 503), "HTTP 503"),
        (lambda call: call.hang_up(), "did not answer"),
        (lambda call: (call.begin(), call.write(old_page(0).encode()), call.hang_up()), "did not answer"),
        (endless, "more than 8 MB"),
    ],
    ids=["empty", "html", "refusal", "closed", "cut", "endless"],
)
def test_a_failed_scrape_is_a_gap_and_no_reset_and_shows_no_secret(exporter, page, cause):
    url = exporter.url.replace("//", "//me:secret@") + "/metrics?key=secret"
    watch, _ = exporter.play(old_page(0), old_page(1), url=url)
    exporter.page = page
    with pytest.raises(UnreachableError, match=cause) as raised:
        watch.at(2)
    assert "secret" not in str(raised.value)
    exporter.page = old_page(3)
    assert pick(watch.at(3)[0], "interval_ms", "energy_j", "ecc_errors") == (2000, 123, 2)


def test_a_silent_exporter_times_out(exporter, monkeypatch):
    monkeypatch.setattr(dcgm, "DEADLINE_S", 0.1)
    with pytest.raises(UnreachableError, match="Timeout"):
        exporter.play(lambda call: call.stall())


def test_the_node_is_the_one_given_and_never_a_pods_name(exporter):
    watch, [remote] = exporter.play(gpu(XID_ERRORS=31), node="gpu-7")
    assert remote["node"] == watch.events[0]["node"] == "gpu-7"
    watch, local = exporter.play(old_page(0), old_page(1).replace("pod-1", "pod-2"))
    assert all("node" not in row for row in local)
    assert (local[1]["ecc_errors"], watch.said) == (1, [])


def test_machines_behind_one_address_are_kept_apart(exporter):
    turns = [("a", 10), ("b", 500), ("a", 11), ("b", 502)]
    watch, rows = exporter.play(*(gpu(host=host, uuid=f"GPU-{host}", ECC_DBE_VOL_TOTAL=n) for host, n in turns))
    assert [pick(row, "node", "ecc_errors") for row in rows[2:]] == [("a", 1), ("b", 2)]
    assert any("several machines" in sentence for sentence in watch.said)


def test_a_simulated_page_is_labelled_and_belongs_to_the_simulator_that_serves_it(exporter):
    other, own = Replica(exporter.url[:-1]), Replica(exporter.url, model_id="m")
    page = gpu(0, XID_ERRORS=48) + gpu(1, XID_ERRORS=0)
    watch, rows = exporter.play("llmdyno_simulated 1\n" + page, replicas=[other, own])
    assert [pick(row, "source", "endpoint") for row in rows + watch.events] == [("simulated", exporter.url)] * 3
    assert (own.gpus, other.gpus) == ((0, 1), None)
    _, rows = exporter.play(page, replicas=[own])
    assert pick(rows[0], "source", "endpoint") == ("measured", None)


def test_a_simulator_owns_its_gpus_under_another_name_of_this_host(exporter):
    port = int(exporter.url.rpartition(":")[2])
    own = Replica(f"http://localhost:{port}", port)
    _, [row] = exporter.play("llmdyno_simulated 1\n" + gpu(0, XID_ERRORS=0), replicas=[own])
    assert (row["endpoint"], own.gpus) == (own.endpoint, (0,))


def test_the_simulators_page(exporter):
    with simulated_server(gpus=2) as url:
        replica = Replica(url)
        watch = exporter.watch(f"{url}/dcgm/metrics", [replica])
        rows = watch.at(0)
    assert [pick(row, "source", "gpu", "endpoint") for row in rows] == [("simulated", 0, url), ("simulated", 1, url)]
    assert all(0 < row["memory_used_mb"] < row["memory_total_mb"] and row["power_w"] > 0 for row in rows)
    assert (replica.gpus, watch.said) == ((0, 1), [])


@given(st.floats(), st.text(max_size=6), st.text(max_size=6))
def test_any_value_or_label_gives_sane_figures_or_none(value, index, instance):
    figures = dict.fromkeys(["GPU_UTIL_RATIO", "PROF_GR_ENGINE_ACTIVE", "FB_USED_BYTES", "FB_FREE"], value)
    page = gpu(index, **figures) + gpu(**figures) + gpu(1, labels=f',GPU_I_ID="{instance}"', **figures)
    for reading in readings(PageReader().read(page.encode())):
        for row in (reading.gauges(), *reading.instance_gauges()):
            for name, figure in row.items():
                assert figure is None or 0 <= figure <= (100 if name.endswith("_pct") else 2**64)


@pytest.mark.skipif(not CAPTURE.exists(), reason="the real capture is not here")
def test_a_real_page(exporter):
    page = CAPTURE.read_text()
    # Only its start is one scrape, of an idle T4; the rest was pieced together from two more machines.
    watch, [row] = exporter.play(page.partition("# HELP DCGM_FI_DEV_SLOWDOWN_TEMP")[0])
    assert (watch.collector.driver, watch.collector.hardware) == ("460.106.00", "1 x Tesla T4")
    assert pick(row, "util_pct", "memory_used_mb", "memory_total_mb", "power_w") == (0, 0, 15109, 8.969)
    assert pick(row, "temperature_c", "sm_clock_mhz", "memory_clock_mhz", "xid_errors") == (25, 300, 405, 0)
    _, rows = exporter.play(page)
    assert [pick(row, "node", "power_w") for row in rows] == [("000000000001", 8.969), ("000000000002", None)]


def exported_power(exporter, *, began, seconds, phase, every=1, counter=True, late=lambda _: 0):
    """A point's power, for a GPU that goes from 60 W to about 300 and reports the mean of its last second."""

    def joules(at):
        loaded = max(0, at - began)
        return 10_000 + 60 * at + 240 * loaded + 0.1 * math.sin(loaded)

    ended = began + seconds
    watch, usage = exporter.watch(), Usage(START_US + round(began * 1e6), from_exporter=True)
    usage.ended_us = START_US + round(ended * 1e6)
    for second in sorted([*range(math.ceil(ended)), began, ended]):
        refreshed = math.floor((second + late(second) - phase) / every) * every + phase
        energy = {ENERGY: round(joules(refreshed) * 1000)} if counter else {}
        exporter.page = gpu(POWER_USAGE=joules(refreshed) - joules(refreshed - 1), **energy)
        for row in watch.at(second):
            usage.add("gpu_samples", row)
    return usage.figures(None, None)["gpu_power_w"]


@pytest.mark.parametrize("counter", [True, False])
@pytest.mark.parametrize("every", [0.1, 1, 2.5, 30])
def test_a_points_power_is_true_or_null_wherever_its_ends_fall_between_an_exporters_refreshes(exporter, every, counter):
    rng = Random(1)
    for seconds in (1.9, 3.05, 4.05, 5, 6.05, 10.5):
        began, phase = 2 + rng.random(), every * rng.random()
        power_w = exported_power(exporter, began=began, seconds=seconds, phase=phase, every=every, counter=counter)
        assert power_w == pytest.approx(300, rel=1e-3) or (power_w is None and (seconds < 5 or every > 1))


@pytest.mark.parametrize(("seconds", "error"), [(10.1, 1e-3), (33, 1 / 30)])
@pytest.mark.parametrize("late_first", [True, False])
def test_a_refresh_that_races_the_scrape_moves_only_a_long_points_power_and_little(
    exporter, seconds, error, late_first
):
    def late(second):
        return 0.002 * ((second < 9) == late_first)

    power_w = exported_power(exporter, began=3.5, seconds=seconds, phase=0.001, late=late)
    assert power_w == pytest.approx(300, rel=error + 1e-3)


def test_an_exporter_that_refreshes_seldom_gives_a_long_points_power_by_its_counter(exporter):
    assert exported_power(exporter, began=3.5, seconds=70, phase=6.3, every=30) == pytest.approx(300, rel=1e-3)
