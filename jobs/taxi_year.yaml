apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: taxi-year
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.5
  mainApplicationFile: taxi_year.py
  arguments:
    - s3a://lakehouse/raw/taxi_year/
    - raw.taxi_year
  restartPolicy:
    type: Never
  driver:
    cores: 1
    memory: 768m
  executor:
    instances: 2
    cores: 1
    memory: 1g
