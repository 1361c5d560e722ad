# yaml-language-server: $schema=lakehouse.schema.json
# The default stack without the Spark operator and the ingress. It needs no chart repository, and no image
# but kind's node and Debian. Jobs run through spark-submit.
version: 1
name: dev

cluster:
  target: kind # or `local`, which needs no Docker, or `existing`

components:
  minio: { buckets: [lakehouse] }
  postgres: {}
  hive-metastore: {}
  iceberg-rest: {}
  trino: {}
  spark: {}

seeds:
  taxi:
    # January 2009, from the New York City Taxi and Limousine Commission: 14,092,413 rows, 448 MiB.
    from: https://d37ci6vzurychx.cloudfront.net/trip-data/yellow_tripdata_2009-01.parquet
    # For `seed --sample`: synthetic rows with the same columns.
    sample: ../data/yellow_sample.parquet
    to: s3://lakehouse/raw/yellow_tripdata/y=2009/m=01/

checks:
  every-trip-arrived:
    sql: SELECT count(*) FROM lakehouse.raw.taxis_spark
    equals: { rows_of: taxi }
    after: spark-iceberg
