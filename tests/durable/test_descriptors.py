"""A shortage of file descriptors is ours, and never told as a server's failure or as damage."""

import errno
import gc
import os
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from llmdyno.collectors.collector import Replica
from llmdyno.collectors.engine import EngineCollector
from llmdyno.errors import NO_DESCRIPTORS, LlmdynoError, UnavailableError, out_of_descriptors
from llmdyno.lake.loader import load
from llmdyno.load.target import Target
from llmdyno.records.clock import DAY_US
from llmdyno.tasks.discover import discover
from llmdyno.tasks.options import Options
from llmdyno.tasks.query import sql
from llmdyno.tasks.views.overview import _sql
from tests.agents import agent
from tests.api.conftest import served  # noqa: F401
from tests.lake.samples import NOON_US, ids, request, write
from tests.scripted import scripted
from tests.waiting import until

LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)


@contextmanager
def only(spare):
    gc.collect()  # Else a collection could free what an earlier test left open.
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, LIMITS)
        # With only the standard streams allowed, one that another test's thread closes meanwhile is of no use.
        resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 32 if spare else 3, LIMITS[1]))
        taken = []
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        for descriptor in taken[:spare]:
            os.close(descriptor)
        for descriptor in taken[spare:]:
            stack.callback(os.close, descriptor)
        yield


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_engine_that_we_cannot_connect_to_is_neither_down_nor_unreachable(host):
    with scripted() as server, (target := Target(url := server.url.replace("127.0.0.1", host))).client(5) as http:
        collector = EngineCollector(Replica(target.endpoint), http, target.url, print)
        socket.getaddrinfo(host, None)  # A resolver that has been loaded fails in other ways.
        with only(0):
            for use in (lambda: collector.collect(1), lambda: discover(http, target, Options(url), lambda _: None)):
                with pytest.raises(UnavailableError, match="ulimit -n"):
                    use()


@pytest.mark.parametrize("error", [socket.gaierror(socket.EAI_NONAME, "unknown"), OSError(errno.EBUSY, "busy")])
def test_a_resolvers_failure_is_a_shortage_only_when_none_is_spare(error):
    with only(0):
        assert out_of_descriptors(error)
    assert not out_of_descriptors(error)


def test_a_query_of_many_files_is_whole_or_says_so_however_few_there_are(home):
    write(home, requests=[request(n, ts_us=NOON_US + n * DAY_US) for n in range(24)])
    load(home, "requests")
    write(home, requests=[request(24)])
    sql("FROM runs")  # Imports what it needs.
    outcomes = []
    for spare in (0, 1, 2, 3, 4, 20):
        try:
            with only(spare):
                outcomes.append(ids(home) == list(range(25)))
        except (LlmdynoError, OSError) as error:
            outcomes.append("short" if out_of_descriptors(error) else error)
    assert (outcomes[0], outcomes[-1], set(outcomes)) == ("short", True, {"short", True})


def test_the_api_says_so_with_a_503(served):  # noqa: F811
    client = served()
    assert client.get("/healthz").status_code == 200
    _sql.cache_clear()
    with only(0):
        reply = client.get("/api/v1/overview", params={"from_us": 0, "to_us": 1})
    assert (reply.status_code, reply.json()) == (503, {"detail": NO_DESCRIPTORS})


def test_a_command_says_so_in_a_sentence():
    command = ["sh", "-c", 'ulimit -n 6; exec "$@"', "sh", sys.executable, "-m", "llmdyno", "run"]
    with scripted() as server:
        ended = subprocess.run([*command, server.url], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (2, f"Error: {NO_DESCRIPTORS}\n")


# The spool and its tending open files at moments of their own, and would take or miss the one spare descriptor.
WRITES_ONLY_AT_THE_END = """
from llmdyno.lake.spool import Spool
from llmdyno.tasks.agent import node

Spool.__init__.__kwdefaults__["sync_every_s"] = node._TEND_EVERY_S = 3600
"""


def test_a_proxy_with_too_few_blames_no_engine_and_recovers(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WRITES_ONLY_AT_THE_END)
    env = {"PYTHONPATH": str(tmp_path)}
    body = b'{"model": "scripted", "max_tokens": 4, "stream": true, "messages": [{"content": "a"}]}'
    ask = b"POST /v1/chat/completions HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

    def status_of(client):
        client.sendall(ask)
        return int(client.recv(12)[9:])

    with scripted() as server, agent("--target", server.url, "--proxy", 0, env=env, interval="3600") as running:
        process, proxy = psutil.Process(running.process.pid), urlsplit(running.url("the proxy"))
        open_now = {int(path.name) for path in Path(f"/proc/{process.pid}/fd").iterdir()}
        process.rlimit(resource.RLIMIT_NOFILE, (min(set(range(99)) - open_now) + 1, LIMITS[1]))
        with ExitStack() as stack:
            first, second = (stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port))) for _ in "12")
            assert status_of(first) == 502
            running.heard("Connections have to wait")
            process.rlimit(resource.RLIMIT_NOFILE, LIMITS)
            assert status_of(second) == 200
            until(lambda: len(server.calls) == 1)
        running.stop()
    assert "Traceback" not in "".join(running.said)
    assert not sql("FROM requests WHERE status = 'connect'")
    assert sql("FROM requests WHERE status = 'cancelled' AND error LIKE '%file descriptors%'")
