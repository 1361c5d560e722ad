"""Tries each way to put a table on top of files, and prints what came of them as one line of JSON."""

import json
import re

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

PLAIN = "s3a://lakehouse/landed/plain"
SHARED = "s3a://lakehouse/shared-folder"

spark = SparkSession.builder.enableHiveSupport().getOrCreate()
sql, trips = spark.sql, spark.read.parquet(PLAIN)


def refusal(attempt):
    try:
        attempt()
    except (Py4JJavaError, PySparkException) as error:
        return str(error)
    return "accepted"


def follow(hint, statement):
    sql(re.search(statement, hint)[0])


sql("CREATE NAMESPACE placed")
sql("CREATE TABLE placed.moved (vendor_name string)")
routes = {
    "using": lambda: sql(f"CREATE TABLE placed.copied (vendor_name string) USING parquet LOCATION '{PLAIN}'"),
    "external": lambda: sql(f"CREATE EXTERNAL TABLE placed.a (vendor_name string) LOCATION '{PLAIN}/'"),
    "data folder": lambda: sql("CREATE TABLE placed.b (n int) USING parquet LOCATION 's3a://lakehouse/landed/nested'"),
    "catalog": lambda: spark.catalog.createTable("placed.c", PLAIN, "parquet"),
    "saveAsTable": lambda: trips.write.option("path", PLAIN).saveAsTable("placed.d"),
    "writeTo": lambda: trips.writeTo("placed.e").tableProperty("location", PLAIN).createOrReplace(),
    "select": lambda: sql(f"CREATE TABLE IF NOT EXISTS placed.g LOCATION '{PLAIN}' AS SELECT 1 AS n"),
    "replace": lambda: sql(f"REPLACE TABLE placed.moved (n int) LOCATION '{PLAIN}'"),
    "alter": lambda: sql(f"ALTER TABLE placed.moved SET LOCATION '{PLAIN}'"),
}
report = {"over files": {name: refusal(route) for name, route in routes.items()}}
follow(report["over files"]["using"], r"CREATE TABLE \S+ AS SELECT [^`]*`[^`]*`")

# A script may drop a table and create it in the same place, and two tables may come to share a folder.
sql(f"CREATE TABLE placed.first LOCATION '{SHARED}' AS SELECT 1 AS n")
sql("DROP TABLE placed.first")
sql(f"CREATE TABLE placed.second (n int) LOCATION '{SHARED}'")
trips.write.option("path", SHARED).saveAsTable("placed.first")

trips.write.option("path", "s3a://lakehouse/a-table").saveAsTable("placed.original")
report["over a table"] = refusal(lambda: sql("CREATE TABLE placed.f (n int) LOCATION 's3a://lakehouse/a-table'"))
follow(report["over a table"], r"CREATE TABLE [\w .*]*")
metadata = sql("SELECT file FROM placed.original.metadata_log_entries").first()[0]
report["registered twice"] = refusal(lambda: sql(f"CALL system.register_table('placed.twin', '{metadata}')"))


# The files of a table that the metastore has never had.
spark.conf.set("spark.sql.catalog.other", "org.apache.iceberg.spark.SparkCatalog")
spark.conf.set("spark.sql.catalog.other.type", "hadoop")
spark.conf.set("spark.sql.catalog.other.warehouse", "s3a://lakehouse/elsewhere")
trips.writeTo("other.a.b").create()
stray = refusal(lambda: sql("CREATE TABLE placed.stray (n int) LOCATION 's3a://lakehouse/elsewhere/a/b'"))
stray_metadata = re.search(r"s3a://[^']*json", stray)[0]
report["no schema"] = refusal(lambda: sql(f"CALL system.register_table('no.t', '{stray_metadata}')"))
follow(stray, r"CALL [^)]*\)")

for name in ["added", "kept"]:
    trips.limit(0).write.saveAsTable(f"placed.{name}")
    sql(f"CALL system.add_files('placed.{name}', '`parquet`.`s3a://lakehouse/landed/added`')")
report["purged"] = refusal(lambda: sql("DROP TABLE placed.added PURGE"))
sql("ALTER TABLE placed.kept SET TBLPROPERTIES ('gc.enabled' = 'false')")

sql("CREATE DATABASE spark_catalog.landed LOCATION 's3a://lakehouse/landed/schema'")
sql("CREATE TABLE spark_catalog.landed.managed (vendor_name string) STORED AS parquet")
sql("ALTER TABLE spark_catalog.landed.managed SET LOCATION 's3a://lakehouse/landed/schema/plain'")
sql("CREATE TABLE spark_catalog.placed.split (vendor_name string) PARTITIONED BY (p int) STORED AS parquet")
sql("ALTER TABLE spark_catalog.placed.split ADD PARTITION (p = 1) LOCATION 's3a://lakehouse/landed/hive'")
of_hive = [f"spark_catalog.{name}" for name in ["landed.managed", "placed.split"]]
report["rows"] = {
    name: spark.table(name).count()
    for name in ["placed.original", "placed.copied", "placed.f", "placed.stray", "placed.added", *of_hive]
}
sql("ALTER TABLE spark_catalog.placed.split ADD PARTITION (p = 2) LOCATION 's3a://lakehouse/landed/added'")
sql("ALTER TABLE spark_catalog.placed.split DROP PARTITION (p = 2)")
for name in of_hive:
    sql(f"DROP TABLE {name}")
sql("DROP DATABASE spark_catalog.landed")

# One that takes the old name of another gets a folder of its own.
sql("ALTER TABLE placed.moved RENAME TO placed.old")
sql("CREATE TABLE placed.moved (n int)")
folders = [sql(f"DESCRIBE EXTENDED placed.{name}").where("col_name = 'Location'").first() for name in ["old", "moved"]]
assert folders[0] != folders[1], folders
print(json.dumps(report))
