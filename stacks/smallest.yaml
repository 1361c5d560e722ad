# yaml-language-server: $schema=lakehouse.schema.json
# Trino, with the metastore, Postgres and MinIO that it needs.
version: 1
name: smallest
cluster: { target: local }
components:
  trino: {}
