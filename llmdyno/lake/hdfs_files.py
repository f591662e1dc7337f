"""The lake's Parquet as a file system that DuckDB can read. It serves only the files that were given a name."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from llmdyno.errors import LlmdynoError, UnreachableError
from llmdyno.lake import duck, partition
from llmdyno.lake.hdfs import Entry, Lake, read_range
from llmdyno.records.schema import schema

ROOT = "lake://files/"


def partition_values(entry: Entry) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in entry.path.split("/")[:-1])
    return {name: None if value == partition.NULL else unquote(value) for name, _, value in pairs}


class LakeFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = "lake"
    cachable = False

    def __init__(self, lake: Lake) -> None:
        super().__init__()
        self.lake = lake
        self.failure: LlmdynoError | None = None  # DuckDB passes on only an error's text.
        self._entries: dict[str, Entry] = {}

    def scan(self, table: str, entries: Iterable[Entry]) -> str:
        """A query for the table's columns. A filter on a partition column spares opening the other files."""
        keys, columns = schema(table)["partitioned_by"], duck.columns(table)
        names = ", ".join(duck.literal(self._name(entry, keys)) for entry in entries)
        stored = duck.stated({name: kind for name, kind in columns.items() if name not in keys})
        named = {key: f"nullif(decode(unhex(split_part(filename, '-', {n + 2}))), '')" for n, key in enumerate(keys)}
        listed = ", ".join(f'{named.get(name, f"f.{name}")} AS "{name}"' for name in columns)
        options = f"{stored}, filename = true, hive_partitioning = false"
        return f"SELECT {listed} FROM read_parquet([{names}], {options}) AS f"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self.entry(path).bytes, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.entry(path).modified_ms / 1000, UTC)

    def entry(self, path: str) -> Entry:
        if found := self._entries.get(path.rpartition("/")[2]):
            return found
        raise FileNotFoundError(path)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> "_File":
        return _File(self, path, "rb", cache_type="none")

    def _name(self, entry: Entry, keys: Iterable[str]) -> str:
        """In hex, no value can be taken for a pattern or a null."""
        values = partition_values(entry)
        name = "-".join([str(len(self._entries)), *((values.get(key) or "").encode().hex() for key in keys), "parquet"])
        self._entries[name] = entry
        return ROOT + name


class _File(AbstractBufferedFile):  # type: ignore[misc]
    @cached_property
    def _reader(self) -> Any:
        return self.fs.lake.client.read(self.fs.lake.absolute(self.fs.entry(self.path).path))

    def _fetch_range(self, start: int, end: int) -> bytes:
        try:
            with self.fs.lake.explained():
                return read_range(self._reader, start, end)
        except FileNotFoundError:
            self.fs.failure = UnreachableError("A batch has replaced files of the lake during this query. Ask again.")
            raise
        except LlmdynoError as error:
            self.fs.failure = error
            raise
