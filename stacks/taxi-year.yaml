# yaml-language-server: $schema=lakehouse.schema.json
# A year of real trips, from the New York City Taxi and Limousine Commission, for jobs/taxi_year.yaml.
# Several columns change their type in February, and one its name.
version: 1
name: taxi-year
cluster: { target: local }

components:
  trino: {}
  spark: {}

seeds:
  taxi:
    from: https://d37ci6vzurychx.cloudfront.net/trip-data/yellow_tripdata_{y}-{m}.parquet
    each: { y: 2023, m: 01..12 }
    sample: ../data/yellow_sample.parquet
    to: s3://lakehouse/raw/taxi_year/y={y}/m={m}/

checks:
  every-trip-arrived:
    sql: SELECT count(*) FROM raw.taxi_year
    equals: { rows_of: taxi }
    after: taxi-year
