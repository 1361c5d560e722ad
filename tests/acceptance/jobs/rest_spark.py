"""Adds a row over Thrift and one through Iceberg's Java client for REST, and prints all the rows."""

import os

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.conf.set("spark.sql.catalog.rest", "org.apache.iceberg.spark.SparkCatalog")
spark.conf.set("spark.sql.catalog.rest.type", "rest")
spark.conf.set("spark.sql.catalog.rest.uri", os.environ["ICEBERG_REST_URI"])
spark.conf.set("spark.sql.catalog.rest.io-impl", "org.apache.iceberg.hadoop.HadoopFileIO")

spark.sql("INSERT INTO lakehouse.raw.turns VALUES ('spark')")
spark.sql("INSERT INTO rest.raw.turns VALUES ('java')")
print("spark:", *(row.word for row in spark.table("lakehouse.raw.turns").sort("word").collect()))
