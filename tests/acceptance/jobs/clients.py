"""Uses the stack through the real clients, which are given nothing but what `lakehouse env` prints."""

import os
from pathlib import Path

import pyarrow
import trino
import yaml
from pyiceberg.catalog import load_catalog
from rest_clients import attached_duckdb

COUNT = "SELECT count(*) FROM lakehouse.raw.taxis_spark"

catalog = load_catalog("lakehouse")
table = catalog.load_table("raw.taxis_spark")
print("pyiceberg", table.scan().to_arrow().num_rows)
rows = pyarrow.table({"word": ["from", "pyiceberg"]})
catalog.create_table("raw.from_pyiceberg", rows.schema).append(rows)

from_file = load_catalog("other", **yaml.safe_load(Path("pyiceberg").read_text())["catalog"]["lakehouse"])
print("pyiceberg file", from_file.load_table("raw.from_pyiceberg").scan().to_arrow().num_rows)

print("trino", trino.dbapi.connect(os.environ["TRINO_URL"], user="me").cursor().execute(COUNT).fetchone()[0])
profile = yaml.safe_load(Path("dbt").read_text())["lakehouse"]["outputs"]["dev"]
connection = trino.dbapi.connect(**{key: profile[key] for key in ["host", "port", "user", "http_scheme"]})
print("dbt profile", connection.cursor().execute(COUNT).fetchone()[0])

database = attached_duckdb()
files = [task.file.file_path for task in table.scan().plan_files()]
print("duckdb", database.execute("SELECT count(vendor_name) FROM read_parquet(?)", [files]).fetchone()[0])
