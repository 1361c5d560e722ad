"""Appends to one table over REST and Thrift at once. It must end with just the rows that were acknowledged."""

import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
from pyiceberg.exceptions import CommitFailedException
from rest_clients import attached_duckdb, in_trino, over_rest, over_thrift, row, words
from trino.exceptions import TrinoQueryError

ROWS_EACH = 3
ATTEMPTS = 60


def pyiceberg(catalog):
    return lambda word: catalog.load_table("raw.race").append(row(word))


def sql(run):
    return lambda word: run(f"INSERT INTO lakehouse.raw.race VALUES ('{word}')")


def write(name):
    acknowledged = []
    start.wait()
    for attempt in range(ATTEMPTS):
        try:
            WRITERS[name](f"{name} {attempt}")
        except (CommitFailedException, TrinoQueryError, duckdb.Error) as lost_race:
            error = lost_race
            continue
        acknowledged.append(f"{name} {attempt}")
        if len(acknowledged) == ROWS_EACH:
            return acknowledged
    raise error


over_rest().create_table("raw.race", row("").schema)
WRITERS = {
    "rest": pyiceberg(over_rest()),
    "more rest": pyiceberg(over_rest()),
    "thrift": pyiceberg(over_thrift()),
    "duckdb": sql(attached_duckdb().execute),
    "trino": sql(in_trino),
}
start = threading.Barrier(len(WRITERS))
with ThreadPoolExecutor(len(WRITERS)) as pool:
    expected = sorted(word for acknowledged in pool.map(write, WRITERS) for word in acknowledged)
found = words(over_thrift().load_table("raw.race"))
assert found == expected, (found, expected)
print(len(found), "rows")
