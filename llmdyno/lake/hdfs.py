"""The cluster's lake on HDFS: its folders, and which generation of each day is current. It needs no JVM.

raw/TABLE/dt=…/                        Avro, with its writer's schema; a record may be there twice
dead/                                  messages that could not be decoded
fresh/TABLE/dt=…[/model_id=…]/         Parquet of what arrived since the last batch; a record may be there twice
speed/model_minute/dt=…/               what `job stream` made
batch/TABLE/gen=…/dt=…[/model_id=…]/   what `job batch` made; never changed, only replaced
alerts/                                the state of live alerts
batch/current.json                     the current generation of each table's days
"""

import json
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from hdfs_native import Client, FileReader

from llmdyno.errors import InputError, StoreError, UnreachableError
from llmdyno.settings import Cluster

Generations = dict[str, dict[str, int]]

_CURRENT = "batch/current.json"
_MEND = "Check that it runs, and its address in lake_url or the command."
_FAILOVER_S = 60.0
_READ_TRIES = 3
_NO_ANSWER = 3
# An error is an answer too: the next call meets it, and explains it.
_PROBE = f"""
import json, os, sys, threading, hdfs_native
origin, options, root, patience_s = json.load(sys.stdin)
threading.Timer(patience_s, os._exit, [{_NO_ANSWER}]).start()
try:
    hdfs_native.Client(origin, **options).get_file_info(root)
finally:
    os._exit(0)
"""


@dataclass(frozen=True, order=True)
class Entry:
    path: str
    is_folder: bool
    bytes: int
    modified_ms: int


class Lake:
    """Every path is relative to `lake_url`."""

    def __init__(self, cluster: Cluster) -> None:
        url = urlsplit(cluster.needed("lake_url"))
        if url.scheme not in ("hdfs", "viewfs") or not url.netloc or not url.path.strip("/"):
            raise InputError("lake_url must name a folder on HDFS, such as hdfs://namenode:8020/llmdyno.")
        self._origin, self._root = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
        self._options = {
            "config_dir": cluster.hadoop_conf_dir or None,
            "kerberos_principal": cluster.kerberos_principal or None,
            "kerberos_keytab": cluster.kerberos_keytab or None,
        }
        with self.explained():
            self.client = Client(self._origin, **self._options)

    def answering(self, patience_s: float | None = None) -> Self:
        """Asks in a child, since the client looks for an active NameNode for minutes and cannot be stopped."""
        patience_s = patience_s or _FAILOVER_S
        asked = json.dumps([self._origin, self._options, self._root, patience_s])
        child = subprocess.run([sys.executable, "-P", "-c", _PROBE], input=asked, text=True, capture_output=True)
        if child.returncode == _NO_ANSWER:
            raise UnreachableError(f"HDFS at {self._origin} gave no answer in {patience_s:g} s. {_MEND}")
        return self

    def url(self, path: str) -> str:
        return self._origin + self.absolute(path)

    def absolute(self, path: str) -> str:
        return f"{self._root}/{path}".rstrip("/")

    def entries(self, path: str, recursive: bool = False) -> list[Entry]:
        """Without what Hadoop hides, such as the files of a write in progress. A missing folder is empty."""
        try:
            with self.explained():
                found = list(self.client.list_status(self.absolute(path)))
        except FileNotFoundError:
            return []
        shown = (each for each in found if not each.path.rpartition("/")[2].startswith(("_", ".")))
        own = [Entry(e.path.removeprefix(self._root + "/"), e.isdir, e.length, e.modification_time) for e in shown]
        below = (each for entry in own if recursive and entry.is_folder for each in self.entries(entry.path, True))
        return sorted([*own, *below])

    def files(self, path: str) -> list[Entry]:
        return [entry for entry in self.entries(path, recursive=True) if not entry.is_folder]

    def partitions(self, path: str) -> list[str]:
        """The folders in which its files lie."""
        return sorted({file.path.rpartition("/")[0] for file in self.files(path)})

    def read(self, path: str) -> bytes:
        def whole() -> bytes:
            with self.client.read(self.absolute(path)) as file:
                return bytes(file.read())

        with self.explained():
            return retried(whole)

    def write(self, path: str, content: bytes) -> None:
        """No reader sees the file with only part of its content."""
        draft = self.absolute(f"{path.rpartition('/')[0]}/.{secrets.token_hex(8)}.tmp".lstrip("/"))
        with self.explained():
            with self.client.create(draft) as file:
                file.write(content)
            self.client.rename(draft, self.absolute(path), overwrite=True)

    def delete(self, path: str) -> None:
        with self.explained():
            self.client.delete(self.absolute(path), recursive=True)

    def generations(self) -> Generations:
        """By table, then by `dt`."""
        try:
            current: Generations = json.loads(self.read(_CURRENT))
        except FileNotFoundError:
            return {}
        return current

    def publish(self, generations: Generations) -> None:
        self.write(_CURRENT, json.dumps(generations, sort_keys=True).encode())

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, FileExistsError):
            raise
        except (OSError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            if "AccessControlException" in cause:
                raise StoreError(f"HDFS refuses this user at {self.url('')}: {cause}. Grant it that folder.") from error
            raise UnreachableError(f"Cannot use HDFS at {self._origin}: {cause}. {_MEND}") from error


def retried(read: Callable[[], bytes]) -> bytes:
    """The client gives a block up at one failure of each replica, which a busy machine can cause with all well."""
    for _ in range(_READ_TRIES - 1):
        try:
            return read()
        except (OSError, RuntimeError) as error:
            if "All DataNodes failed" not in str(error):
                raise
    return read()


def read_range(file: FileReader, start: int, end: int) -> bytes:
    return retried(lambda: bytes(file.read_range(start, min(end, len(file)) - start)))


def batch_folder(table: str, generation: int, dt: str) -> str:
    return f"batch/{table}/gen={generation}/dt={dt}"
