"""Reads a table before and after Trino changes it. Two objects in S3 say whose turn it is."""

import time

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.range(10).write.saveAsTable("fresh")
spark.sql("INSERT INTO default.Fresh VALUES (10)")
before = spark.table("fresh").count()

read, changed = (spark._jvm.org.apache.hadoop.fs.Path(f"s3a://lakehouse/fresh/{name}") for name in ["read", "changed"])
files = read.getFileSystem(spark._jsc.hadoopConfiguration())
files.create(read).close()
while not files.exists(changed):
    time.sleep(0.1)
print("rows:", before, "then", spark.table("fresh").count())
