"""Estimates pi by throwing darts at a square: the smallest job that needs an executor."""

import random

from pyspark.sql import SparkSession

TASKS = 4
DARTS_PER_TASK = 250_000


def hits(seed: int) -> int:
    darts = random.Random(seed)
    return sum(darts.random() ** 2 + darts.random() ** 2 <= 1 for _ in range(DARTS_PER_TASK))


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    inside = spark.sparkContext.parallelize(range(TASKS), TASKS).map(hits).sum()
    print(f"Pi is roughly {4 * inside / (TASKS * DARTS_PER_TASK):.4f}")
    spark.stop()


if __name__ == "__main__":
    main()
