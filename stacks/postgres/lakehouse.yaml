# yaml-language-server: $schema=../lakehouse.schema.json
# A source database, and a Spark job that copies a table of it into Iceberg:
#   lakehouse up && lakehouse run copy_orders.py
version: 1
name: postgres-example
cluster: { target: local }

components:
  trino: {}
  spark: { packages: ["maven:org.postgresql:postgresql:42.7.15"] }

services:
  source:
    packages: [postgresql ==18.6]
    template: source.yaml.j2
    listeners:
      sql: { port: 5432, scheme: postgresql, variable: SOURCE_URL }
    secrets: [password] # as SOURCE_PASSWORD
    storage: 5Gi
    refuses_root: true
    stop_signal: SIGINT

checks:
  every-order-arrived:
    sql: SELECT count(*), sum(amount) FROM shop.orders
    equals: [[1000, 5005]]
    after: copy_orders
