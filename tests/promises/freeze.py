"""Writes this version's promises to `releases/VERSION/`. Run it once, for a release: `make promises`."""

import json
import os
import sys
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.promises import archive, printed, stored, surface


def freeze(release):
    release.mkdir(parents=True)
    for name, part in surface.PARTS.items():
        _write(release / f"{name}.txt", part())
    with _user_folder():
        stored.fill()
        archive.pack(release)
        (release / "rows.json").write_text(json.dumps(stored.contents(), indent=2) + "\n")
    with _user_folder(), printed.surroundings() as url:
        archive.unpack(release)
        commands = printed.STORED + printed.LIVE
        _write(release / "json.txt", (f"{each}\t{key}" for each in commands for key in printed.keys(each, url)[0]))


@contextmanager
def _user_folder():
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(LLMDYNO_HOME=f"{folder}/home", LLMDYNO_NODE="node-1", LLMDYNO_CONFIG=os.devnull)
        os.environ.update(LLMDYNO_ALERTS_FILE=os.devnull)
        yield


def _write(path, lines):
    path.write_text("".join(f"{line}\n" for line in sorted(set(lines))))


if __name__ == "__main__":
    if (folder := Path(__file__).parent / "releases" / version("llmdyno")).exists():
        sys.exit(f"{folder} exists, and a release's promises never change. Raise the version in pyproject.toml first.")
    freeze(folder)
