"""A user's file or folder, which is on this machine, or on HDFS where its name is a URL."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from llmdyno import extras, settings
from llmdyno.errors import InputError

if TYPE_CHECKING:
    from llmdyno.lake.hdfs import Lake

_BLOCK_BYTES = 16 << 20


def on_hdfs(name: str) -> bool:
    return name.startswith(("hdfs://", "viewfs://"))


def files(name: str) -> list[tuple[str, int]]:
    """It, or all below it that is not hidden by a leading `.` or `_`, in order and with their bytes."""
    if on_hdfs(name):
        lake = _lake(name).answering()
        with _explained(name, "read"), lake.explained():
            own = lake.client.get_file_info(lake.absolute(""))
            found = [(lake.url(entry.path), entry.bytes) for entry in lake.files("")] if own.isdir else []
        return sorted(found) if own.isdir else [(name, own.length)]
    with _explained(name, "read"):
        return sorted((str(path), path.stat().st_size) for path in _below(Path(name)))


def exists(name: str) -> bool:
    if not on_hdfs(name):
        return os.path.lexists(name)
    lake = _lake(name).answering()
    try:
        with lake.explained():
            return bool(lake.client.get_file_info(lake.absolute("")))
    except FileNotFoundError:
        return False


@contextmanager
def local(name: str, conf_dir: str | None = None) -> Iterator[Path]:
    """A file, copied here if need be. Errors about the copy name the original."""
    if not on_hdfs(name):
        yield Path(name)
        return
    lake = _lake(name, conf_dir)
    from llmdyno.lake.hdfs import read_range

    with TemporaryDirectory(prefix="llmdyno-") as scratch:
        path = Path(scratch, name.rpartition("/")[2])
        with (
            _explained(name, "read"),
            lake.explained(),
            lake.client.read(lake.absolute("")) as file,
            path.open("wb") as copy,
        ):
            for start in range(0, len(file), _BLOCK_BYTES):
                copy.write(read_range(file, start, start + _BLOCK_BYTES))
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from error


def upload(path: Path, name: str) -> None:
    lake = _lake(name)
    with (
        _explained(str(path), "read"),
        path.open("rb") as file,
        lake.explained(),
        lake.client.create(lake.absolute("")) as copy,
    ):
        shutil.copyfileobj(file, copy, _BLOCK_BYTES)


@contextmanager
def new_folder(name: str) -> Iterator[Path]:
    """A folder to fill, which appears under `name` whole or not at all."""
    if exists(name):
        raise InputError(f"{name} is there already, and is never overwritten. Remove it, or name a new folder.")
    hidden = f".{secrets.token_hex(8)}.tmp"
    if not on_hdfs(name):
        draft = Path(name).absolute().parent / hidden
        try:
            with _explained(name, "write"):
                draft.mkdir(parents=True)
                yield draft
                draft.rename(name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return
    lake, beside = _lake(name), _lake(f"{name.rstrip('/').rpartition('/')[0]}/{hidden}")
    with TemporaryDirectory(prefix="llmdyno-") as scratch, _explained(name, "write"):
        with lake.explained():
            lake.client.mkdirs(beside.absolute(""), 0o755, True)
        try:
            yield Path(scratch)
            for path in filter(Path.is_file, Path(scratch).rglob("*")):
                upload(path, beside.url(str(path.relative_to(scratch))))
            with lake.explained():
                lake.client.rename(beside.absolute(""), lake.absolute(""), overwrite=False)
        finally:
            beside.delete("")


def _below(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not child.name.startswith((".", "_")) and not (child.is_symlink() and child.is_dir()):
            yield from _below(child)


def _lake(name: str, conf_dir: str | None = None) -> "Lake":
    extras.need("hdfs_native", "HDFS")
    from llmdyno.lake.hdfs import Lake

    _, _, host, *path = name.split("/")
    if not host or not any(path):
        raise InputError(f"{name} names no file or folder. Write it as hdfs://namenode:8020/folder.")
    if {"#", "?"} & set(name):
        raise InputError(f"{name} has a # or a ? in it, which a URL cannot. Rename it.")
    if conf_dir is None:
        conf_dir = cluster.hadoop_conf_dir if (cluster := settings.cluster()) else ""
    return Lake(settings.Cluster("", lake_url=name, hadoop_conf_dir=conf_dir))


@contextmanager
def _explained(name: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or ("it is not there" if isinstance(error, FileNotFoundError) else str(error)[:200])
        raise InputError(f"Cannot {verb} {name}: {cause}. Check the name and its permissions.") from error
