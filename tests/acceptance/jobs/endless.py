import time

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.sparkContext.parallelize([1]).map(str).collect()
print("waiting", flush=True)
time.sleep(600)
