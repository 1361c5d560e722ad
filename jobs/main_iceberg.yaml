apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: spark-iceberg
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.5
  mainApplicationFile: main_iceberg.py
  arguments:
    - s3a://lakehouse/raw/yellow_tripdata/
    - raw.taxis_spark
  restartPolicy:
    type: Never
  driver:
    cores: 1
    memory: 768m
  executor:
    instances: 2
    cores: 1
    memory: 1g
