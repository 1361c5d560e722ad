apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: spark-pi
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.5
  mainApplicationFile: spark_pi.py
  restartPolicy:
    type: Never
  driver:
    cores: 1
    memory: 512m
  executor:
    instances: 1
    cores: 1
    memory: 512m
