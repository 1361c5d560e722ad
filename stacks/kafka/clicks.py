"""Sends a hundred new clicks to Kafka, and then streams all that the topic has gained into an Iceberg table.

The stream's checkpoint is in S3, so each run goes on where the last one stopped.
"""

import os

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
login = f'username="lakehouse" password="{os.environ["KAFKA_PASSWORD"]}"'
kafka = {
    "kafka.bootstrap.servers": os.environ["KAFKA_FOR_JOBS"],
    "kafka.security.protocol": "SASL_PLAINTEXT",
    "kafka.sasl.mechanism": "PLAIN",
    "kafka.sasl.jaas.config": f"org.apache.kafka.common.security.plain.PlainLoginModule required {login};",
}

sent = spark.range(100).selectExpr("uuid() AS key", "concat('/page/', id % 7) AS value")
sent.write.format("kafka").options(**kafka, topic="clicks").save()

spark.sql("CREATE NAMESPACE IF NOT EXISTS web")
spark.sql("CREATE TABLE IF NOT EXISTS web.clicks (id string, page string, at timestamp)")
messages = spark.readStream.format("kafka").options(**kafka, subscribe="clicks", startingOffsets="earliest").load()
clicks = messages.selectExpr("string(key) AS id", "string(value) AS page", "timestamp AS at")
# Without this trigger, the stream runs until it is cancelled: start it with `lakehouse run --detach`.
writer = clicks.writeStream.format("iceberg").trigger(availableNow=True)
writer.option("checkpointLocation", "s3a://lakehouse/checkpoints/clicks").toTable("web.clicks").awaitTermination()
