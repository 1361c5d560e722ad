"""Prints, as one line of JSON, what the driver and an executor were given."""

import json
import os
import socket
import sys
from pathlib import Path

from pyspark import SparkFiles
from pyspark.sql import SparkSession


def surroundings(_=None):
    import helper

    return {
        "host": socket.gethostname(),
        "helper": helper.ANSWER,
        "file": Path(SparkFiles.get("notes.txt")).read_text(),
        "variable": os.environ["AWKWARD"],
        "token": os.environ.get("AWS_SESSION_TOKEN"),
        "secret": os.environ["AWS_SECRET_ACCESS_KEY"],
    }


spark = SparkSession.builder.getOrCreate()
report = {
    "arguments": sys.argv[1:],
    "conf": spark.conf.get("spark.awkward"),
    "trips": spark.table("own.raw.taxis_spark").count(),
    "driver": surroundings(),
    "executor": spark.sparkContext.parallelize([1], 1).map(surroundings).first(),
}
print(json.dumps(report))
