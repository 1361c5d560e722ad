"""Copies the source database's orders into an Iceberg table."""

import os

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
login = {"user": "shop", "password": os.environ["SOURCE_PASSWORD"], "driver": "org.postgresql.Driver"}
orders = spark.read.jdbc(f"jdbc:{os.environ['SOURCE_URL']}/postgres", "orders", properties=login)

spark.sql("CREATE NAMESPACE IF NOT EXISTS shop")
orders.writeTo("shop.orders").createOrReplace()
