"""A release's folder as one file. Debian 12's Python, 3.11.2, has no `filter="data"` or `TarInfo.replace`."""

import tarfile
from pathlib import Path

NAME = "folder.tar.xz"


def pack(release):
    """The working folder."""
    with tarfile.open(release / NAME, "w:xz") as packed:
        for path in sorted(Path().iterdir()):
            packed.add(path, filter=_without_owner)


def unpack(release):
    """Into the working folder."""
    with tarfile.open(release / NAME) as packed:
        packed.extraction_filter = lambda entry, _: entry
        packed.extractall()


def _without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
