"""Copies Parquet files under y=YEAR/m=MONTH/ folders into an Iceberg table with the same partitions."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import col


def main(source: str, table: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    # Without mergeSchema, Spark keeps only the columns of whichever file it opens first.
    trips = spark.read.option("mergeSchema", "true").parquet(source)

    namespace = table.rpartition(".")[0]
    spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {namespace}")
    (
        trips.writeTo(table)
        .using("iceberg")
        .partitionedBy(col("y"), col("m"))
        # The files are already split by month, so each task writes what it read, with no shuffle.
        .option("distribution-mode", "none")
        .option("fanout-enabled", "true")
        .createOrReplace()
    )
    print(f"Wrote {spark.table(table).count():,} rows to {table}")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
