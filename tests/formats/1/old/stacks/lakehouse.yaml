version: 1
name: old
cluster: { target: local }
components:
  minio: {}
seeds:
  note: { from: ../note.txt, to: s3://lakehouse/notes/ }
