"""Settings that hold for every command."""

import os
import re
import shlex
import socket
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path, user_config_path, user_data_path

from llmdyno import extras
from llmdyno.errors import InputError


@dataclass(frozen=True)
class Cluster:
    """Each field is a key of `llmdyno.toml` and, in capitals after `LLMDYNO_`, a variable, which wins."""

    kafka_brokers: str
    kafka_topic: str = "llm_metrics"
    kafka_security_protocol: str = "PLAINTEXT"
    kafka_sasl_mechanism: str = "PLAIN"
    kafka_username: str = ""
    kafka_password: str = field(default="", repr=False)
    kafka_ca_cert: str = ""
    # One PEM file, with the certificate and its key.
    kafka_client_cert: str = ""
    lake_url: str = ""
    hive_url: str = ""
    hive_password: str = field(default="", repr=False)
    hive_database: str = "llmdyno"
    hadoop_conf_dir: str = ""
    kerberos_principal: str = ""
    kerberos_keytab: str = ""
    spark_master: str = "yarn"
    spark_executors: int = 2
    spark_executor_cores: int = 4
    spark_executor_memory: str = "8g"
    spark_driver_memory: str = "2g"
    spark_conf: Mapping[str, str] = field(default_factory=dict, repr=False)

    def needed(self, name: str) -> str:
        """An agent needs only the brokers, so the rest is asked for where it is used."""
        if not (value := str(getattr(self, name))):
            raise InputError(f"This needs the setting {name}. Put it in llmdyno.toml, or set LLMDYNO_{name.upper()}.")
        return value


KEYS = {each.name: each.type for each in fields(Cluster)}
KEYS |= {"retention_days": int, "alerts_file": str, "gpus_file": str}


def home(given: str | os.PathLike[str] | None = None) -> Path:
    """The store's folder: the one given, else `LLMDYNO_HOME`, else the platform's user data folder."""
    return Path(given or os.environ.get("LLMDYNO_HOME") or user_data_path("llmdyno")).expanduser().absolute()


def node() -> str:
    """This host's name in records: `LLMDYNO_NODE`, else its own."""
    return os.environ.get("LLMDYNO_NODE") or socket.gethostname()


def api_key_name(given: str | None = None) -> str | None:
    """The variable that holds the servers' key: the one given, else the first usual one that is set."""
    names = [given] if given else ["LLMDYNO_API_KEY", "OPENAI_API_KEY"]
    return next((name for name in names if os.environ.get(name, "").strip()), None)


def api_key(given: str | None = None) -> str | None:
    if name := api_key_name(given):
        return os.environ[name].strip()
    if given:
        raise InputError("The variable that --api-key-env names is not set. Give the variable's name, not the key.")
    return None


def cache() -> Path:
    """Where downloads are kept: `LLMDYNO_CACHE`, else the platform's user cache folder. Safe to delete."""
    return Path(os.environ.get("LLMDYNO_CACHE") or user_cache_path("llmdyno")).expanduser().absolute()


def cluster(store: Path | None = None) -> Cluster | None:
    """None in embedded mode. Only the default `store` belongs to the cluster: any other folder is embedded."""
    if store not in (None, home()):
        return None
    given: dict[str, Any] = {"hadoop_conf_dir": os.environ.get("HADOOP_CONF_DIR", "")} | _given()
    given = {each.name: given[each.name] for each in fields(Cluster) if each.name in given}
    if not given.get("kafka_brokers"):
        if half := {"lake_url", "hive_url"} & given.keys():
            raise InputError(f"{min(half)} is set, but kafka_brokers, which selects the cluster, is not. Set both.")
        return None
    extras.need("kafka", "Cluster mode, which the settings select,")
    found = Cluster(**given)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,127}", found.hive_database):
        raise InputError("hive_database may hold only small letters, digits and _, and starts with a letter.")
    return found


def retention_days() -> int | None:
    """For how many days `job batch` keeps records. With none, nothing is deleted."""
    days: int | None = _given().get("retention_days")
    return days


def alerts_file() -> str | None:
    """The setting, else `alerts.yaml` in one of the usual folders."""
    named: str | None = _given().get("alerts_file")
    return named or _usual("alerts.yaml")


def gpus_file() -> str | None:
    """The setting, else `gpus.toml` in one of the usual folders."""
    named: str | None = _given().get("gpus_file")
    return named or _usual("gpus.toml")


def _usual(name: str) -> str | None:
    return next(filter(os.path.isfile, (str(folder / name) for folder in (Path(), user_config_path("llmdyno")))), None)


def _given() -> dict[str, Any]:
    values = _file() | {key: text for key in KEYS if (text := os.environ.get(f"LLMDYNO_{key.upper()}"))}
    return {key: _typed(key, value) for key, value in values.items()}


def _file() -> dict[str, Any]:
    """`LLMDYNO_CONFIG`, else `llmdyno.toml` in the working folder or in the user's configuration folder."""
    if not (path := os.environ.get("LLMDYNO_CONFIG") or _usual("llmdyno.toml")):
        return {}
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}.") from error
    if unknown := sorted({key.lower() for key in values} - KEYS.keys()):
        raise InputError(f"{path} has the unknown setting {unknown[0]!r}. There are: {', '.join(KEYS)}.")
    return {key.lower(): value for key, value in values.items()}


def _typed(key: str, value: Any) -> Any:
    if KEYS[key] is int:
        if not re.fullmatch(r"[1-9][0-9]{0,5}", str(value)):
            raise InputError(f"The setting {key} must be a whole number from 1 to 999999, not {value!r}.")
        return int(value)
    if key == "spark_conf":
        return _spark_conf(value)
    if key == "kafka_brokers" and isinstance(value, list):
        return ",".join(map(str, value))
    if not isinstance(value, str):
        raise InputError(f"The setting {key} must be text, in quotes.")
    return value


def _spark_conf(value: Any) -> dict[str, str]:
    text = shlex.shlex(str(value), posix=True)
    text.whitespace_split, text.escape, text.commenters = True, "", ""  # Patterns and keys hold backslashes.
    try:
        words = value if isinstance(value, list) else list(text)
    except ValueError as error:
        raise InputError(f"The setting spark_conf has {str(error).lower()}.") from None
    pairs = [str(pair).partition("=") for pair in words]
    if not isinstance(value, list | str) or not all(equals and name[:1].isalpha() for name, equals, _ in pairs):
        raise InputError(
            'The setting spark_conf must be a list such as ["spark.yarn.queue=etl"]. In the variable, put spaces '
            "between the settings, and quotes around a value that holds one."
        )
    return {name: given for name, _, given in pairs}
