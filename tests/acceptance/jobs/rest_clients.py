"""The real clients, which are given nothing but what `lakehouse env` prints."""

import os
import sys
from pathlib import Path

import duckdb
import pyarrow
import trino
from pyiceberg.catalog import load_catalog


def over_thrift():
    return load_catalog("lakehouse", uri=os.environ["METASTORE_URI"])


def over_rest():
    # Of the same name, so that it gets the settings for S3.
    return load_catalog("lakehouse", type="rest", uri=os.environ["ICEBERG_REST_URI"])


def in_trino(sql):
    connection = trino.dbapi.connect(os.environ["TRINO_URL"], user="me", catalog="lakehouse")
    return connection.cursor().execute(sql).fetchall()


def attached_duckdb():
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "allow_unsigned_extensions": True})
    for name in ["httpfs", "avro", "iceberg"]:
        package = next(Path(sys.prefix).glob(f"lib/*/site-packages/duckdb_extension_{name}"))
        database.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    database.execute(Path("duckdb").read_text())
    return database


def row(word):
    return pyarrow.table({"word": [word]})


def words(table):
    return sorted(table.scan().to_arrow()["word"].to_pylist())
