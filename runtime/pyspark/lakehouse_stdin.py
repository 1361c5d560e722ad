"""Gives a job's driver an empty standard input.

Spark starts it on a pipe that it neither writes to nor closes, so `input()` and `breakpoint()` would wait for ever.
"""

import os

# Only the driver has the port. The variable is removed so that the driver's own children keep the input it gives them.
if "PYSPARK_GATEWAY_PORT" in os.environ and os.environ.pop("LAKEHOUSE_EMPTY_STDIN", ""):
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
