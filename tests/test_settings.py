import pytest

from llmdyno import extras, settings
from llmdyno.errors import InputError, UnavailableError


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", bool)
    monkeypatch.setenv("LLMDYNO_CONFIG", str(path := tmp_path / "llmdyno.toml"))
    return lambda text: path.write_bytes(text.encode())


def test_a_variable_outranks_the_file_and_only_the_default_store_is_the_clusters(configure, monkeypatch, home):
    configure('\ufeffKafka_Brokers = ["a:1", "b:2"]\r\nspark_executors = 3\r\nspark_conf = ["x=-Da=b -Dc"]\r\n')
    monkeypatch.setenv("LLMDYNO_SPARK_EXECUTORS", "5")
    monkeypatch.setenv("LLMDYNO_KAFKA_PASSWORD", "s3cret")
    found = settings.cluster(home)
    assert (found.kafka_brokers, found.spark_executors, found.spark_conf) == ("a:1,b:2", 5, {"x": "-Da=b -Dc"})
    assert (settings.cluster(home / "other"), "s3cret" in repr(found)) == (None, False)


def test_a_spark_setting_in_the_variable_holds_spaces_within_quotes(configure, monkeypatch):
    configure("kafka_brokers = 'a:1'")
    monkeypatch.setenv("LLMDYNO_SPARK_CONF", r""" x='-Da=b -Dc'  y=api\.key#1 z='{"a":1}' """)
    assert settings.cluster().spark_conf == {"x": "-Da=b -Dc", "y": r"api\.key#1", "z": '{"a":1}'}


def test_a_retention_alone_selects_no_cluster(configure):
    configure("retention_days = 30")
    assert (settings.cluster(), settings.retention_days()) == (None, 30)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kafka_broker = 'a:1'", "unknown setting 'kafka_broker'"),
        ("kafka_brokers = a:1", "line 1"),
        ("lake_url = 'hdfs://a/b'", "kafka_brokers"),
        ("retention_days = 0", "whole number"),
        ("kafka_brokers = 9092", "in quotes"),
        ("[spark_conf]\na = 'b=c'", "must be a list"),
        ('spark_conf = "a=\'b"', "no closing quotation"),
        ("spark_conf = 'x=-Da=b -Dc=d'", "quotes around a value"),
        ("kafka_brokers = 'a:1'\nhive_database = 'x; DROP'", "small letters"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(configure, text, cause):
    configure(text)
    with pytest.raises(InputError, match=cause):
        settings.cluster()


def test_a_missing_extra_is_named(configure, monkeypatch):
    configure("kafka_brokers = 'a:1'")
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(UnavailableError, match=r"\[cluster\]"):
        settings.cluster()
