"""`ask` puts a query to DuckDB and to Spark, over the Parquet files of a module's `store`."""

import os
import sys

import pytest

from llmdyno.cluster.java import QUICK_START
from llmdyno.lake import duck
from llmdyno.lake.catalog import Catalog
from llmdyno.lake.loader import load
from llmdyno.lake.segment import in_spool
from llmdyno.lake.writers import living
from llmdyno.records.schema import TABLES
from llmdyno.warehouse import views
from llmdyno.warehouse.duck import Warehouse


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": " ".join(QUICK_START),
        "spark.driver.host": "127.0.0.1",
        "spark.sql.constraintPropagation.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.ui.enabled": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
    with session:
        yield session


@pytest.fixture(scope="module")
def loaded(store):
    for table in TABLES:
        if in_spool(store, table):
            load(store, table)
    return store


@pytest.fixture(scope="module")
def on_duckdb(loaded):
    with living(loaded, "live"), Warehouse(loaded) as warehouse:
        yield lambda query: list(warehouse.rows(query))


@pytest.fixture(scope="module")
def on_spark(loaded, spark, tmp_path_factory):
    session, scratch = spark.newSession(), tmp_path_factory.mktemp("empty")
    session.sql("SELECT 'live' AS writer").createTempView("live_writers")

    def ask(query):
        for name in views.with_sources(word for word in query.split() if word in (*TABLES, *views.VIEWS)):
            if name not in defined:
                frame = session.sql(views.definition(name, "spark")) if name in views.VIEWS else stored(name)
                frame.createTempView(name)
                defined.add(name)
        return [row.asDict() for row in session.sql(query).collect()]

    def stored(table):
        if not (files := Catalog(loaded).read(table)[0]):
            files = [scratch / f"{table}.parquet"]
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in duck.columns(table).items())
            with duck.connect(scratch) as connection:
                connection.execute(f"COPY (SELECT {nulls} WHERE false) TO {duck.literal(files[0])}")
        return session.read.parquet(*map(os.fspath, files))

    defined = {"live_writers"}
    return ask


@pytest.fixture(
    scope="module", params=["on_duckdb", pytest.param("on_spark", marks=[pytest.mark.spark, pytest.mark.timeout(600)])]
)
def ask(request):
    return request.getfixturevalue(request.param)
