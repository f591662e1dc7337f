import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmdyno.analysis.usage import Usage

S = 1_000_000


def figures(table, rows, gpus=None, model="m"):
    """A point from second 0 to the last row's."""
    usage = Usage(0)
    usage.ended_us = max(row["at"] for row in rows) * S
    for row in rows:
        usage.add(table, {"ts_us": row["at"] * S, "interval_ms": 1000} | row)
    return usage.figures(model, gpus)


def test_the_idle_samples_at_both_ends_give_growths_and_no_levels():
    rows = [
        {"at": 0, "running": 0, "kv_cache_usage": 0.99, "preemptions": 50, "prefix_query_tokens": 9},
        {"at": 1, "running": 4, "kv_cache_usage": 0.2, "prefix_hit_tokens": 0, "prefix_query_tokens": 100},
        {"at": 2, "running": 8, "kv_cache_usage": 0.5, "preemptions": 1},
        {"at": 3, "running": 0, "preemptions": 2, "prefix_hit_tokens": 100, "prefix_query_tokens": 300},
    ]
    found = figures("engine_samples", rows)
    assert [found[name] for name in ("batch_size", "kv_cache_usage_peak", "preemptions")] == [6, 0.5, 3]
    assert found["prefix_cache_hit_ratio"] == 0.25


def test_a_growth_that_began_before_the_point_is_left_out():
    rows = [{"at": 1, "preemptions": 9, "interval_ms": 20_000}, {"at": 2, "preemptions": 1}]
    assert figures("engine_samples", rows)["preemptions"] == 1


def test_another_models_samples_are_not_this_ones():
    rows = [{"at": at, "model_id": model, "running": n} for at in (1, 2) for model, n in (("m", 2), ("other", 30))]
    assert figures("engine_samples", rows)["batch_size"] == 2
    assert set(figures("engine_samples", rows, model="neither").values()) == {None}


@given(st.lists(st.lists(st.floats(50, 700), min_size=5, max_size=5), min_size=1, max_size=4))
def test_power_is_the_energy_of_the_engines_gpus_over_the_time(watts):
    rows = [
        {"at": at, "gpu": gpu, "energy_j": joules, "power_w": 1, "memory_used_mb": 100 * at}
        for gpu, each in enumerate([*watts, [999] * 5])
        for at, joules in enumerate(each, 1)
    ]
    rows += [{"at": 1, "gpu": 0, "mig_instance": 1, "energy_j": 999, "memory_used_mb": 999}]
    found = figures("gpu_samples", rows, gpus=range(len(watts)))
    assert found["gpu_power_w"] == pytest.approx(sum(map(sum, watts)) / 5)
    assert found["gpu_memory_peak_mb"] == 500 * len(watts)


@pytest.mark.parametrize(("seconds", "power_w"), [(45, None), (300, 300)])
def test_an_exporter_that_refreshes_every_30_seconds_gives_power_only_for_a_long_point(seconds, power_w):
    rows = [{"at": at, "interval_ms": 30_000, "energy_j": 9000, "power_w": 70} for at in range(20, seconds, 30)]
    assert figures("gpu_samples", [*rows, {"at": seconds}])["gpu_power_w"] == power_w


def test_without_an_energy_counter_the_readings_serve_and_one_silent_gpu_voids_the_sum():
    rows = [{"at": at, "gpu": 0, "power_w": watts} for at, watts in ((1, 200), (2, 300), (3, 60))]
    assert figures("gpu_samples", rows)["gpu_power_w"] == 250
    assert figures("gpu_samples", [*rows, {"at": 1, "gpu": 1}])["gpu_power_w"] is None


def test_a_power_reading_of_the_first_second_is_partly_of_the_idle_time_before_and_left_out():
    rows = [{"at": at, "power_w": watts} for at, watts in ((0.25, 120), (1.25, 300), (2.25, 300), (3, 300))]
    assert figures("gpu_samples", rows)["gpu_power_w"] == 300


def test_a_gpu_of_the_engine_that_gave_no_sample_voids_the_sums():
    rows = [{"at": at, "gpu": 0, "energy_j": 300, "memory_used_mb": 100} for at in (1, 2)]
    for gpus, expected in (({0}, (300, 100)), ({0, 1}, (None, None))):
        found = figures("gpu_samples", rows, gpus=gpus)
        assert (found["gpu_power_w"], found["gpu_memory_peak_mb"]) == expected


def test_gpus_of_one_number_on_two_nodes_are_not_both_the_engines():
    rows = [{"at": at, "node": node, "gpu": 0, "energy_j": 300} for at in (1, 2) for node in "ab"]
    assert [figures("gpu_samples", rows, gpus)["gpu_power_w"] for gpus in ({0}, None)] == [None, 600]


@pytest.mark.parametrize(("answered_s", "expected"), [(4, {None}), (5, {1, 5})])
def test_an_engine_that_answered_for_under_half_of_the_point_gives_no_figures(answered_s, expected):
    row = {"running": 1, "kv_cache_usage": 1, "preemptions": 1, "prefix_hit_tokens": 2, "prefix_query_tokens": 2}
    usage = Usage(0)
    usage.ended_us = 10 * S
    for at in range(1, answered_s + 1):
        usage.add("engine_samples", row | {"ts_us": at * S, "interval_ms": 1000})
    found = usage.figures(None, None)
    assert {value for name, value in found.items() if not name.startswith("gpu_")} == expected
