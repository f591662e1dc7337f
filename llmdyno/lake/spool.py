"""The one write path: records are encoded into memory, and a thread syncs them to segments."""

import os
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

import fastavro

from llmdyno import settings
from llmdyno.errors import InputError, StoreError
from llmdyno.lake import container, store, writers
from llmdyno.lake.cursors import Cursor
from llmdyno.lake.segment import Segment
from llmdyno.records.clock import now_us
from llmdyno.records.schema import TABLES, schema

SEGMENT_BYTES = 32 << 20
SEGMENT_AGE_S = 600.0
HEARTBEAT_EVERY_S = 60.0
_BLOCK_RECORDS = 500
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)

# Written in this order and read in the reverse, so that whatever reads `finished` has all its parts.
_LAST = ("point_versions", "run_versions", "heartbeats")
WRITE_ORDER = (*(table for table in TABLES if table not in _LAST), *_LAST)


class Spool:
    """Appends records to a store, from any thread. Use it as a context manager.

    In cluster mode they are also shipped. Only there, `heartbeats` tells other machines that this writer is alive,
    and without `keep` a segment is deleted once Kafka has it.

    After a write has failed nothing more is stored, and every call raises; or `failed` is told instead, each time.
    """

    def __init__(
        self,
        home: Path,
        *,
        heartbeats: bool = False,
        keep: bool = True,
        sync_every_s: float = 0.6,  # With the time that writing takes, a kill loses under a second.
        failed: Callable[[StoreError], None] | None = None,
    ) -> None:
        self.writer = secrets.token_hex(8)
        self._home, self._keep, self._cluster = home, keep, settings.cluster(home)
        self._sync_every_s, self._failed = sync_every_s, failed
        self._beat_at = 0.0 if heartbeats and self._cluster else None
        self._schemas = {table: fastavro.parse_schema(schema(table)) for table in TABLES}
        self._files = {table: _Segments(home, table, self.writer, self._begin) for table in WRITE_ORDER}
        self._lock = threading.Lock()
        self._encoded: defaultdict[str, list[bytes]] = defaultdict(list)
        self._failure: Exception | None = None
        self._closed = False
        self._flushes: SimpleQueue[threading.Event | None] = SimpleQueue()
        self._life = ExitStack()
        self._settle: Callable[[], None] = lambda: None
        with store.explained("write to", home):
            store.create(home)
            if self._cluster:
                from llmdyno.lake import shipping

                # It is left after the writer's lock, so that it finds every segment closed.
                self._settle = self._life.enter_context(shipping.in_background(home, self._cluster))
            self._life.enter_context(writers.living(home, self.writer))
        # Only this thread writes: Ctrl-C could stop the main one in the middle of a block.
        self._thread = threading.Thread(target=self._keep_syncing, name="spool", daemon=True)
        self._thread.start()

    def append(self, table: str, record: Mapping[str, Any]) -> None:
        self._raise_failure()
        encoded = self._encode(table, record)
        with self._lock:
            self._require_open()
            self._encoded[table].append(encoded)

    def flush(self) -> None:
        """Returns when everything appended so far is on disk."""
        done = threading.Event()
        with self._lock:
            self._require_open()
            self._flushes.put(done)
        done.wait()
        self._raise_failure()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._flushes.put(None)
        self._thread.join()
        self._life.close()
        self._raise_failure()

    def await_shipping(self) -> None:
        """After `close`, the short wait that Python's exit brings anyway. For a process that will end by a signal."""
        self._settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _encode(self, table: str, record: Mapping[str, Any]) -> bytes:
        out = BytesIO()
        try:
            fastavro.schemaless_writer(out, self._schemas[table], record, strict_allow_default=True)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"A record does not fit the table {table}: {error}.") from error
        return out.getvalue()

    def _begin(self, segment: Segment) -> None:
        if self._cluster:
            Cursor(segment, self._home, self._keep).begin()

    def _heartbeats(self, stopped: bool) -> list[bytes]:
        if self._beat_at is None or (time.monotonic() < self._beat_at and not stopped):
            return []
        self._beat_at = time.monotonic() + HEARTBEAT_EVERY_S
        beat = {"id": secrets.token_hex(8), "ts_us": now_us(), "source": "measured", "stopped": stopped}
        return [self._encode("heartbeats", beat | {"node": settings.node(), "writer": self.writer})]

    def _require_open(self) -> None:
        if self._closed:
            raise StoreError("The spool is closed. Write inside its `with` block.")

    def _raise_failure(self) -> None:
        if self._failure:
            try:
                with store.explained("write to", self._home):
                    raise self._failure.with_traceback(None)  # Its traceback would grow with each call.
            except StoreError as error:
                if not self._failed:
                    raise
                self._failed(error)

    def _keep_syncing(self) -> None:
        if self._beat_at is not None:  # The first heartbeat goes ahead of the run that it vouches for.
            self._sync()
        while True:
            try:
                asked = self._flushes.get(timeout=self._sync_every_s)
            except Empty:
                self._sync()
                continue
            self._sync(last=asked is None)
            if asked is None:
                return
            asked.set()

    def _sync(self, last: bool = False) -> None:
        with self._lock:
            encoded, self._encoded = self._encoded, defaultdict(list)
        if self._failure:  # A block after a torn one would turn a torn tail into damage.
            return
        try:
            encoded["heartbeats"] += self._heartbeats(stopped=last)
            for table, files in self._files.items():
                files.write(encoded[table])
        except Exception as error:
            self._failure = error


class _Segments:
    """One table's series of segments."""

    def __init__(self, home: Path, table: str, writer: str, begin: Callable[[Segment], None]) -> None:
        self._home, self._table, self._writer, self._begin = home, table, writer, begin
        self._sync = os.urandom(container.SYNC_BYTES)
        self._begun = self._bytes = 0
        self._begun_at = 0.0
        self._path: Path | None = None

    def write(self, encoded: Sequence[bytes]) -> None:
        written = 0
        while written < len(encoded):
            # Without O_CREAT: a segment that somebody deleted must not come back without its header.
            with os.fdopen(os.open(self._current(), _APPEND), "wb") as file:
                for start in range(written, len(encoded), _BLOCK_RECORDS):
                    written = start + _BLOCK_RECORDS
                    self._bytes += file.write(container.block(encoded[start:written], self._sync))
                    if self._bytes >= SEGMENT_BYTES:
                        break
                file.flush()
                os.fsync(file.fileno())

    def _current(self) -> Path:
        old = time.monotonic() - self._begun_at >= SEGMENT_AGE_S
        if self._path is None or old or self._bytes >= SEGMENT_BYTES:
            today = time.strftime("%Y-%m-%d", time.gmtime())
            self._begin(segment := Segment(self._table, self._writer, self._begun, today))
            self._path = segment.spooled(self._home)
            store.write_whole(self._path, header := container.header(schema(self._table), self._sync))
            self._bytes = len(header)
            self._begun += 1
            self._begun_at = time.monotonic()
        return self._path
