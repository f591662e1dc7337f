"""Finds Java, and words the command that runs a daemon's classes."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

from llmdyno.errors import UnavailableError

# Hadoop and Hive use the security manager's API, which later versions refuse.
_VERSIONS = ("17", "18", "19", "20", "21")
MEND = "Install Java 17 (Debian, Ubuntu: apt install openjdk-17-jre-headless), or point JAVA_HOME to it."

# The first compiler alone. With that Java keeps only 48 MB for compiled code, which Hive and Spark can fill.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=192m")

_OPENED = "lang lang.reflect io net nio math text util util.concurrent util.concurrent.atomic util.regex"
OPTIONS = (
    # A quick start, few threads and little memory matter more here than top speed.
    *("-XX:+UseSerialGC", *QUICK_START, "-XX:-UsePerfData", "-Xms32m"),
    *("-XX:+ExitOnOutOfMemoryError", "-Djava.net.preferIPv4Stack=true", "-Djava.awt.headless=true"),
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED.split()),
    "--add-opens=java.sql/java.sql=ALL-UNNAMED",
)


def home() -> Path:
    """Of the Java in `JAVA_HOME`, else on the `PATH`."""
    given = os.environ.get("JAVA_HOME")
    return _home(str(Path(given, "bin", "java")) if given else "java")


def class_path_file(entries: list[Path]) -> str:
    """For `java @FILE`: hundreds of jars would drown the output of `ps`."""
    joined = os.pathsep.join(map(str, entries)).replace("\\", "\\\\").replace('"', '\\"')
    return f'-cp "{joined}"\n'


@cache
def _home(program: str) -> Path:
    try:
        said = subprocess.run([program, "-XshowSettings:properties", "-version"], capture_output=True, text=True).stderr
    except OSError as error:
        raise UnavailableError(f"The cluster needs Java, and {program} cannot be run. {MEND}") from error
    found = dict(re.findall(r"^ +(java\.\S+) = (.*)$", said, re.MULTILINE))
    if (version := found.get("java.specification.version", "of no known version")) not in _VERSIONS:
        raise UnavailableError(f"The cluster needs Java 17 to 21, and {program} is Java {version}. {MEND}")
    return Path(found["java.home"])
