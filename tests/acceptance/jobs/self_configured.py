"""Sets up S3A and Iceberg's S3FileIO by itself, from variables that its manifest hard-codes."""

import os

from pyspark.sql import SparkSession

endpoint = "http://" + os.environ["S3_ENDPOINT"]
settings = {
    "spark.hadoop.fs.s3a.endpoint": endpoint,
    "spark.hadoop.fs.s3a.access.key": os.environ["AWS_ACCESS_KEY_ID"],
    "spark.hadoop.fs.s3a.secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
    "spark.sql.catalog.mine": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.mine.uri": os.environ["METASTORE_URI"],
    "spark.sql.catalog.mine.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
    "spark.sql.catalog.mine.s3.endpoint": endpoint,
    "spark.sql.catalog.mine.s3.path-style-access": "true",
}
spark = SparkSession.builder.config(map=settings).getOrCreate()
spark.read.parquet("s3a://lakehouse/raw/yellow_tripdata/").limit(7).writeTo("mine.raw.from_image").createOrReplace()
