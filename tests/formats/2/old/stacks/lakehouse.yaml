version: 1
name: old
cluster: { target: local }
components:
  minio: {}
seeds:
  note: { from: ../note.txt, to: s3://lakehouse/notes/ }
services:
  idle:
    packages: [minio-server ==2025.01.20.14.49.07]
    template: idle.yaml.j2
    listeners: { web: { port: 9000 } }
    secrets: [password]
