# yaml-language-server: $schema=../lakehouse.schema.json
# Kafka, and a streaming job that moves a topic into Iceberg:
#   lakehouse up && lakehouse run clicks.py
version: 1
name: kafka-example
cluster: { target: local }

components:
  trino: {}
  spark: { packages: ["maven:org.apache.spark:spark-sql-kafka-0-10_2.12:3.5.5"] }

services:
  kafka:
    packages: [openjdk=25, "maven:org.apache.kafka:kafka_2.13:4.4.0", "maven:org.slf4j:slf4j-simple:1.7.36"]
    template: kafka.yaml.j2
    # Kafka tells each client where to connect next, and in a cluster that differs between a job and your own tools.
    listeners:
      jobs: { port: 9092, variable: KAFKA_FOR_JOBS }
      host: { port: 9094, variable: KAFKA_FOR_HOST }
      controller: { port: 9093 }
    secrets: [password] # as KAFKA_PASSWORD, of the user `lakehouse`
    storage: 10Gi
    memory: 512Mi

checks:
  each-click-arrived-once:
    sql: SELECT id FROM web.clicks GROUP BY id HAVING count(*) > 1
    empty: true
    after: clicks
