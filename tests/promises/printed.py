"""The keys that each command prints with `--json`, found by running it on a release's store."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

import llmdyno
from llmdyno.cli import main
from llmdyno.tasks.simulate import simulated_server
from tests.receivers import webhook

ROOT = Path(__file__).parents[2]
QUICK = "--requests 4 --warmup 0 --input-tokens 8 --output-tokens 3 --no-sample"
ASK = "--model llmdyno-sim --input-tokens 32 --output-tokens 8"

# Their answers follow from what is stored. They run in this order.
STORED = [
    "runs",
    "runs --pareto",
    "show nightly",
    "show saved.json",
    "compare nightly~1 nightly",
    "changes nightly",
    "explain nightly",
    "explain --model incident --from 2026-01-01T12:02:10 --to 2026-01-01T12:02:30",
    "report nightly -o report.html",
    "sweep plan.yaml --dry-run",
    "sweep plan.yaml --resume {sweep} --baseline {sweep}",
    "tune plan.yaml --dry-run",
    "tune plan.yaml --resume {search}",
    "schedule plan.yaml --dry-run",
    "schedule plan.yaml --history",
    "import {root}/tests/fixtures/peers/aiperf-0.13.0",
    "job ingest",
    "job batch",
    "job train",
    f"predict {ASK} --hardware H100 --concurrency 3",
    f"size {ASK} --rate 5 --slo e2e_p95<5s --price H100=2",
    "alerts check alerts.yaml",
    "alerts test {root}/examples/alerts-test.yaml",
    "alerts list --from 2026-01-01",
    "alerts show {alert}",
    "alerts replay --from 2026-01-01 --to 2026-01-02",
    "alerts silence --node elsewhere --for 1h --reason promised",
    "alerts silences",
    "alerts unsilence {silence}",
    "alerts status",
    "alerts notify --test --rules alerts.yaml",
]
# Their answers depend on the moment or the machine, so a list may be empty or a figure null.
LIVE = [
    f"run {{url}} --concurrency 1,2 {QUICK}",
    f"capacity {{url}} --slo ttft_p95<1m --max-concurrency 2 {QUICK}",
    "agent --target {url} --duration 0.3 --interval 0.1",
    "doctor --target {url}",
]


@contextmanager
def surroundings():
    """A model server, whose URL this yields, and the receiver that the stored alerts.yaml names."""
    with simulated_server(step_ms=1) as url, webhook() as hook, patch.dict(os.environ, PROMISED_HOOK=hook.url):
        yield url


def keys(command, url):
    """Each key's path. The second set has those whose value is null or empty."""
    names = json.loads(Path("names.json").read_bytes()) | {"url": url, "root": ROOT}
    if "{silence}" in command:
        [names["silence"]] = (row["id"] for row in llmdyno.sql("SELECT id FROM silences WHERE node = 'elsewhere'"))
    words = [word.format(**names) for word in command.split()]
    result = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
    assert result.stdout, f"{command}: {result.stderr}"
    paths = list(_paths(json.loads(result.stdout), ""))
    return {path for path, _ in paths}, {path for path, value in paths if value in (None, [], {})}


def _paths(value, path):
    if path:
        yield path, value
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _paths(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from _paths(each, f"{path}[]")
