"""With `write`, three clients add a row each. With `read`, they print what they see."""

import sys

from rest_clients import attached_duckdb, in_trino, over_rest, row, words

TABLE = "lakehouse.raw.turns"
ALL = f"SELECT word FROM {TABLE} ORDER BY 1"

catalog, database = over_rest(), attached_duckdb()
if sys.argv[1] == "write":
    in_trino(f"CREATE TABLE {TABLE} AS SELECT 'trino' AS word")
    catalog.load_table("raw.turns").append(row("pyiceberg"))
    database.execute(f"INSERT INTO {TABLE} VALUES ('duckdb'), ('deleted')")
    database.execute(f"DELETE FROM {TABLE} WHERE word = 'deleted'")
else:
    print("trino:", *(word for (word,) in in_trino(ALL)))
    print("pyiceberg:", *words(catalog.load_table("raw.turns")))
    print("duckdb:", *(word for (word,) in database.execute(ALL).fetchall()))
    database.execute(f"CREATE TABLE {TABLE}_copy AS {ALL}")
    print("duckdb's copy:", *words(catalog.load_table("raw.turns_copy")))
    database.execute(f"DROP TABLE {TABLE}_copy")
    assert not catalog.table_exists("raw.turns_copy")
    print("trips:", *database.execute("SELECT count(*) FROM lakehouse.raw.taxis_spark").fetchone())
