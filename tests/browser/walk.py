"""From the overview to a flame graph on the small simulated week, with each figure held against SQL.

The queries only select, which both engines read alike and Hive answers soonest.
"""

import re
from collections import defaultdict
from decimal import ROUND_HALF_UP, Decimal
from statistics import mean, stdev

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import settled


def numbers(text):
    """Times come as milliseconds."""
    found = re.findall(r"(?<![\w-])(\d[\d,]*(?:\.\d+)?)( s\b)?", text)
    return [float(digits.replace(",", "")) * (1000 if seconds else 1) for digits, seconds in found]


def shown(value):
    """To three digits, as the pages round."""
    return pytest.approx(value, rel=0.005)


def walk(page, url, sql):
    """`sql` gives a query's rows, and does not go through the server."""
    requests = sql(
        "SELECT id, node, model_id, status, wait_ms, ttft_ms, tpot_ms, e2e_ms FROM requests WHERE run_id IS NULL"
    )
    page.goto(f"{url}/#/?range=30d")
    settled(page)
    _overview(page, requests)

    page.get_by_role("region", name="Firing alerts").get_by_role("link", name="latency_spike").click()
    expect(page.get_by_role("list", name="Ranked causes").get_by_role("heading").first).to_have_text("Throttling")
    [alert] = sql(f"SELECT summary, node FROM alerts WHERE id = '{_id(page)}'")
    expect(page.locator(".lead")).to_contain_text(alert["summary"])

    page.get_by_role("link", name="Open the slowest request").click()
    stages = page.get_by_role("table", name="Stages of the request")
    expect(stages).to_be_visible()
    [request] = [each for each in requests if each["id"] == _id(page)]
    assert request["node"] == alert["node"]
    assert numbers(page.locator(".lead").inner_text())[0:3:2] == [shown(request["ttft_ms"]), shown(request["e2e_ms"])]
    spans = sql(f"SELECT stage, duration_ms FROM spans WHERE request_id = '{request['id']}'")
    durations = {span["stage"]: span["duration_ms"] for span in spans}
    for stage, name in {"kv_cache": "KV cache", "decoder": "Decoder"}.items():
        assert numbers(stages.get_by_role("row", name=name).inner_text())[0] == shown(durations[stage])

    with page.expect_response(re.compile("/flame")) as asked:
        stages.get_by_role("link", name="Decoder: flame graph").click()
    profile = asked.value.json()["profile"]
    assert profile["node"] == request["node"]
    which = f"profile_id = '{profile['profile_id']}' AND stage = 'decoder' AND device = '{profile['device']}'"
    _flame(page, sql(f"SELECT stack, weight FROM profiles WHERE {which}"))


def _id(page):
    return re.search(r"#/\w+/([^?]+)", page.url)[1]


def percent(part, whole):
    """To one decimal, as a page rounds. Python's `round` takes 81.25 down."""
    return float((Decimal(100 * part) / whole).quantize(Decimal("0.1"), ROUND_HALF_UP))


def _overview(page, requests):
    ok = [each for each in requests if each["status"] == "ok"]
    met = sum(each["ttft_ms"] + (each["wait_ms"] or 0) < 500 for each in ok)
    assert 0 < met < len(ok) < len(requests)
    rate = page.get_by_role("group", name="Met the SLO").inner_text()
    assert numbers(rate) == [percent(met, len(requests)), met, len(requests)]
    assert numbers(page.get_by_role("group", name="Failed").inner_text())[0] == len(requests) - len(ok)

    rates = defaultdict(list)
    for each in ok:
        rates[each["model_id"]] += [1000 / each["tpot_ms"]] if each["tpot_ms"] else []
    model = max(rates, key=lambda name: stdev(rates[name]))
    first = page.get_by_role("region", name="Least stable").get_by_role("listitem").first
    expect(first.get_by_role("link")).to_have_text(model)
    assert numbers(first.inner_text()) == [shown(stdev(rates[model])), shown(mean(rates[model])), len(rates[model])]


def _flame(page, stacks):
    leaf = max(stacks, key=lambda row: row["weight"])["stack"].rpartition(";")[2]
    weight = sum(row["weight"] for row in stacks if leaf.lower() in row["stack"].lower())
    share = 100 * weight / sum(row["weight"] for row in stacks)
    assert share < 99
    page.get_by_role("searchbox", name="Search frames").fill(leaf)
    expect(page.get_by_role("status").filter(has_text="frame")).to_contain_text(f"with {share:.1f}% of all")

    frame = page.get_by_role("tree", name="Flame graph").get_by_role("treeitem", name=f"{leaf}:").first
    frame.click()
    expect(frame).to_have_attribute("aria-selected", "true")
    page.reload()
    expect(frame).to_have_attribute("aria-selected", "true")
    assert frame.bounding_box()["width"] == pytest.approx(page.get_by_role("tree").bounding_box()["width"], abs=2)
