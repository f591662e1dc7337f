"""Tests share one cluster, and keep out of each other's way by name."""

import secrets

from llmdyno.cluster.java import QUICK_START

# No job here runs for long enough to repay Java's second compiler.
_QUICK = " ".join(
    f"spark.{jvm}.extraJavaOptions='{' '.join(QUICK_START)}'" for jvm in ("driver", "executor", "yarn.am")
)


def isolated(services):
    """The cluster's variables, with a topic, a database and a folder on HDFS that nobody has used."""
    name = f"test_{secrets.token_hex(6)}"
    return {
        **services.env,
        "LLMDYNO_SPARK_CONF": _QUICK,
        "LLMDYNO_KAFKA_TOPIC": name,
        "LLMDYNO_HIVE_DATABASE": name,
        "LLMDYNO_LAKE_URL": f"{services.env['LLMDYNO_LAKE_URL'].rpartition('/')[0]}/{name}",
    }
