"""What each release offered still works, and what it stored still opens. Nothing under `releases/` may be edited."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

import llmdyno
from llmdyno.warehouse.views import VIEWS
from tests.cli.test_serve import serve
from tests.promises import archive, printed, stored, surface
from tests.receivers import webhook
from tests.waiting import until

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def unpacked(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive.unpack(release)


@pytest.mark.parametrize("part", surface.PARTS)
def test_what_a_release_offered_is_still_offered(release, part):
    assert surface.broken((release / f"{part}.txt").read_text().splitlines(), set(surface.PARTS[part]())) == []


def test_a_removal_and_a_new_demand_break_a_promise_and_an_addition_does_not():
    promised = ["run --rate VALUE", "run needs only: url", "size needs only: --model --rate"]
    assert surface.broken(promised, {*promised[:2], "run --new", "size needs only: --model"}) == []
    assert surface.broken(promised, {"run --rate", "run needs only: --new url"}) == promised


@pytest.mark.parametrize("rebuilt", [False, True], ids=["as it is", "from the raw records"])
def test_a_releases_store_opens_whole(release, unpacked, home, rebuilt):
    if rebuilt:
        (home / "catalog.db").unlink()
    promised = json.loads((release / "rows.json").read_bytes())
    assert stored.contents({table: each["columns"].split() for table, each in promised.items()}) == promised


def test_a_releases_store_fills_every_view_that_it_had(release, unpacked):
    had = {line.partition(".")[0] for line in (release / "tables.txt").read_text().splitlines()} & {*VIEWS}
    assert [view for view in sorted(had) if not llmdyno.sql(f"FROM {view} LIMIT 1")] == []


def test_alerting_goes_on_from_a_releases_state(unpacked):
    alert = json.loads(Path("names.json").read_bytes())["alert"]
    with webhook() as hook, serve("--rules", "alerts.yaml", PROMISED_HOOK=hook.url) as (_, client):
        until(lambda: client.get("/healthz").json()["alerting"] == "running")
        assert client.get(f"/api/v1/alerts/{alert}").json()["rule"] == "out_of_memory"


def test_commands_print_the_keys_that_a_release_printed(release, unpacked):
    promised = defaultdict(set)
    for line in (release / "json.txt").read_text().splitlines():
        command, key = line.split("\t")
        promised[command].add(key)
    missing = []
    with printed.surroundings() as url:
        for command in sorted(promised, key=(printed.STORED + printed.LIVE).index):
            found, empty = printed.keys(command, url)
            for key in sorted(promised[command] - found):
                parents = {key[: step.start()] for step in re.finditer(r"[.\[]", key)}
                if command in printed.STORED or not parents & empty:
                    missing.append(f"{command}: {key}")
    assert missing == []
