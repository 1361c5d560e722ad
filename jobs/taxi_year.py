"""Loads months of taxi trips into one Iceberg table, although the files' columns change in name and type.

Spark's mergeSchema cannot reconcile two types of one column, so each file is read and cast by itself.
"""

import sys
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.functions import col, lit

# Each column's type, then the names that it has had, in lower case.
COLUMNS = {
    "vendor": ("string", "vendorid", "vendor_id", "vendor_name"),
    "pickup_at": ("timestamp_ntz", "tpep_pickup_datetime", "pickup_datetime", "trip_pickup_datetime"),
    "dropoff_at": ("timestamp_ntz", "tpep_dropoff_datetime", "dropoff_datetime", "trip_dropoff_datetime"),
    "passengers": ("int", "passenger_count"),
    "distance": ("double", "trip_distance"),
    "rate_code": ("int", "ratecodeid", "rate_code"),
    "pickup_zone": ("int", "pulocationid"),
    "dropoff_zone": ("int", "dolocationid"),
    "payment_type": ("string", "payment_type"),
    "fare": ("decimal(12, 2)", "fare_amount", "fare_amt"),
    "tip": ("decimal(12, 2)", "tip_amount", "tip_amt"),
    "tolls": ("decimal(12, 2)", "tolls_amount", "tolls_amt"),
    "congestion_surcharge": ("decimal(12, 2)", "congestion_surcharge"),
    "airport_fee": ("decimal(12, 2)", "airport_fee"),
    "total": ("decimal(12, 2)", "total_amount", "total_amt"),
    "y": ("int", "y"),
    "m": ("int", "m"),
}


def conformed(trips: DataFrame) -> DataFrame:
    present = {name.lower(): name for name in trips.columns}

    def source(names: list[str]) -> Column:
        return next((col(present[name]) for name in names if name in present), lit(None))

    return trips.select([source(names).cast(kind).alias(name) for name, (kind, *names) in COLUMNS.items()])


def main(folder: str, table: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    files = spark.read.format("binaryFile").load(folder).inputFiles()
    months = [conformed(spark.read.option("basePath", folder).parquet(file)) for file in sorted(files)]

    spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {table.rpartition('.')[0]}")
    writer = reduce(DataFrame.unionByName, months).writeTo(table).partitionedBy(col("y"), col("m"))
    writer.options(**{"distribution-mode": "none", "fanout-enabled": "true"}).createOrReplace()
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
