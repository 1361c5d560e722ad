"""A Spark of the user's own. It stays until the test has looked at its listeners."""

import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
rows = spark._jvm.java.sql.DriverManager.getConnection(sys.argv[1]).createStatement().executeQuery("SELECT 6 * 7")
rows.next()
print("own session", spark.table("raw.taxis_spark").count(), rows.getInt(1), flush=True)
while not Path("seen").exists():
    time.sleep(0.05)
