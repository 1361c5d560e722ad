# yaml-language-server: $schema=lakehouse.schema.json
# For a pipeline: no Docker, no download but packages, and checks that fail the build.
version: 1
name: ci
cluster: { target: local }

components:
  trino: { memory: 1500Mi }
  spark: {}

seeds:
  taxi: { from: ../data/yellow_sample.parquet, to: s3://lakehouse/raw/yellow_tripdata/y=2009/m=01/ }
  expected: { from: ../data/yellow_sample.parquet, table: expected.trips }

checks:
  every-trip-arrived:
    sql: SELECT count(*) FROM raw.taxis_spark
    equals: { rows_of: taxi }
    after: spark-iceberg
  takings-by-vendor:
    sql: SELECT vendor_name, sum(CAST(total_amt AS decimal(10, 2))) FROM raw.taxis_spark GROUP BY 1
    equals:
      sql: SELECT vendor_name, sum(CAST(total_amt AS decimal(10, 2))) FROM expected.trips GROUP BY 1
  no-negative-fare:
    sql: SELECT * FROM raw.taxis_spark WHERE fare_amt < 0
    empty: true
