"""Writes docs/settings.md from the settings' own keys and defaults: `python -m llmdyno.cli.settings_reference`."""

from dataclasses import MISSING, fields

from llmdyno.settings import KEYS, Cluster

_HEAD = """\
# Settings

`make generate` writes this page. On one machine, no setting is needed. [Plans](sweep.md) and
[the alerts file](alerts.md#the-file) have pages of their own.

## Keys

Keys are read from the file that `LLMDYNO_CONFIG` names, else from `llmdyno.toml` in the working folder, else from
that in your configuration folder (`~/.config/llmdyno` on Linux). Each is also a variable, in capitals after `LLMDYNO_`,
which outranks the file. An unknown key is refused.
"""
_KEYS = {
    "retention_days": "For how many days [`job batch` keeps records](batch.md#retention). Without it, for ever.",
    "alerts_file": "[The alerts' rules and routes](alerts.md#the-file). Else `alerts.yaml`, in the same two folders.",
    "gpus_file": "[More GPUs for `predict`](predict.md#gpus). Else `gpus.toml`, in the same two folders.",
    "kafka_brokers": "Selects [cluster mode](cluster.md), and is all that an agent needs: `kafka1:9092,kafka2:9092`.",
    "kafka_topic": "The records' topic. Their schemas go to this name with `_schemas` added.",
    "kafka_security_protocol": "Or `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`: see [security](shipping.md#security).",
    "kafka_sasl_mechanism": "Or `SCRAM-SHA-256`, `SCRAM-SHA-512` or `GSSAPI`.",
    "kafka_username": "For every mechanism but `GSSAPI`.",
    "kafka_password": "The same. Prefer the variable to the file.",
    "kafka_ca_cert": "A PEM file. Else the system's authorities are trusted.",
    "kafka_client_cert": "One PEM file with the certificate and its unencrypted key, in PKCS #8 for the Spark jobs.",
    "lake_url": "The folder on HDFS: `hdfs://nameservice/llmdyno`. An HA name is looked up in `hadoop_conf_dir`.",
    "hive_url": "[HiveServer2](analysts.md#connecting): `hive://me@hive:10000`.",
    "hive_password": "For `auth=LDAP` or `CUSTOM`. Prefer the variable to the file.",
    "hive_database": "Small letters, digits and `_`.",
    "hadoop_conf_dir": "The client configuration of HDFS and YARN. Else `HADOOP_CONF_DIR`.",
    "kerberos_principal": "For Spark and HDFS. Else the ticket from `kinit` is used.",
    "kerberos_keytab": "That principal's keytab.",
    "spark_master": "Or `local[N]`.",
    "spark_executors": "How many executors a job has on YARN.",
    "spark_executor_cores": "The cores of each.",
    "spark_executor_memory": "The heap of each.",
    "spark_driver_memory": "The driver's heap.",
    "spark_conf": (
        'More of Spark\'s settings, as `["spark.yarn.queue=etl"]`. In the variable they have spaces between, '
        "and quotes around a value that holds a space or the other kind of quote. A backslash escapes nothing."
    ),
}
VARIABLES = {
    "LLMDYNO_HOME": "[The store's](store.md) folder. Else the user data folder: `~/.local/share/llmdyno` on Linux.",
    "LLMDYNO_CACHE": "Downloads, safe to delete. Else the user cache folder: `~/.cache/llmdyno` on Linux.",
    "LLMDYNO_CONFIG": "The file of keys.",
    "LLMDYNO_NODE": "This host's name in records. Else its own.",
    "LLMDYNO_API_KEY": "The servers' key. Else `OPENAI_API_KEY`; `--api-key-env` names another variable.",
    "LLMDYNO_TOKEN": "What `serve` [demands of its callers](serve.md#access).",
    "LLMDYNO_QUERY_MEMORY": "[What DuckDB may use](store.md#querying), such as `4GB`.",
    "LLMDYNO_CLUSTER_DIR": "[The local cluster's](local-cluster.md) folder. Else `cluster` in the store's.",
    "LLMDYNO_CONDA_CHANNEL": "A mirror of conda-forge, for the demo's engine.",
    "LLMDYNO_MAVEN_URL": "A mirror of Maven Central, for the cluster's jars.",
    "HF_ENDPOINT": "A mirror of Hugging Face, for tokenizers and the demo's model.",
    "HF_TOKEN": "For the tokenizer of a gated model.",
    "JAVA_HOME": "The Java for Spark and the local cluster. Else the one on `PATH`.",
    "TMPDIR": "Where queries spill, and exports are prepared.",
}


def markdown() -> str:
    defaults = {each.name: f"`{each.default}`" for each in fields(Cluster) if each.default not in (MISSING, "")}
    keys = [f"| `{key}` | {defaults.get(key, '')} | {_KEYS[key]} |" for key in sorted(KEYS, key=list(_KEYS).index)]
    variables = [f"| `{name}` | {meaning} |" for name, meaning in VARIABLES.items()]
    lines = [_HEAD, "| key | default | is |", "|---|---|---|", *keys]
    return "\n".join([*lines, "", "## Variables alone", "", "| variable | is |", "|---|---|", *variables, ""])


if __name__ == "__main__":
    print(markdown(), end="")
