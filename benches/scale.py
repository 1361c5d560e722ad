"""Every other command, and the data commands at their usual size and at ten times it, with their peak memory."""

import json
import os
import subprocess
import time
from pathlib import Path

from timing import LAKEHOUSE, lakehouse, project, run, stack_with

TRIPS = 14_092_413


def measure(name: str, *arguments: str) -> None:
    began = time.perf_counter()
    child = subprocess.Popen([LAKEHOUSE, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert child.stderr
    said = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, said
    print(f"| {name} | {time.perf_counter() - began:.3g} s | {usage.ru_maxrss >> 10} MiB |", flush=True)


def seed(name: str, folder: Path, place: str) -> None:
    measure(
        f"`seed`, {name}", "seed", "-f", stack_with("seeds", f"seeds: {{ {folder}: {{ from: ../{folder}, {place} }} }}")
    )


def files(name: str, count: int, pieces: int, piece_size: int) -> None:
    folder = Path(f"files-{count}-{pieces}")
    folder.mkdir()
    for number in range(count):
        with (folder / str(number)).open("wb") as file:
            file.writelines([os.urandom(piece_size)] * pieces)
    seed(name, folder, f"to: 's3://lakehouse/{folder}'")


def main() -> None:
    with project():
        lakehouse("demo", "--target", "local")
        print("\n| Work | Time | Peak memory |\n|---|---|---|")
        for command in [
            "validate",
            "doctor",
            "pull",
            "up",
            "plan",
            "status",
            "env",
            "logs trino",
            "jobs list",
            "stacks",
            "verify",
        ]:
            measure(f"`{command}`", *command.split())
        checks = "".join(
            f"  c{number}: {{ sql: SELECT count(*) + {number} FROM raw.taxis_spark, equals: {1000 + number} }}\n"
            for number in range(500)
        )
        measure("`verify`, 500 checks", "verify", "-f", stack_with("checks", f"checks:\n{checks}"))
        for millions in [1, 10]:
            sql = (
                f"SELECT a, b, b / 7e0 FROM UNNEST(sequence(1, {millions * 1000})) x(a), UNNEST(sequence(1, 1000)) y(b)"
            )
            measure(f"`sql`, {millions} million rows to CSV", "sql", "--format=csv", sql)
        for rows in [200_000, 2_000_000]:
            with Path(f"{rows}.csv").open("w") as table:
                table.write("id,at,fare,note\n")
                table.writelines(
                    f"{row},2020-04-01 07:23:{row % 60:02},{row % 997}.25,trip {row}\n" for row in range(rows)
                )
            seed(f"a table from {rows:,} rows of CSV", Path(f"{rows}.csv"), f"table: raw.t{rows}")
        files("2,000 files of 16 KiB", 2000, 1, 16 << 10)
        files("20,000 files of 16 KiB", 20_000, 1, 16 << 10)
        measure("`snapshot save`, 22,000 objects", "snapshot", "save", "first")
        measure("`snapshot save` again", "snapshot", "save", "second")
        measure("`snapshot restore`, nothing changed", "snapshot", "restore", "first")
        measure("`snapshot delete`", "snapshot", "delete", "second", "--yes")
        files("one file of 500 MB", 1, 500, 10**6)
        files("one file of 5 GB", 1, 5000, 10**6)

        python = json.loads(lakehouse("pull", "--json"))["spark"] + "/bin/python"
        run(python, "data/make_sample.py", "data/yellow_sample.parquet", str(TRIPS))
        lakehouse("seed", "--sample")
        measure(f"`run` of the main job, {TRIPS:,} rows", "run", "jobs/main_iceberg.yaml")
        for turn in ["first", "second"]:
            measure(
                f"An aggregate over its table, {turn} run",
                "sql",
                "SELECT vendor_name, sum(total_amt) FROM raw.taxis_spark GROUP BY 1",
            )
        measure("`down`", "down")


if __name__ == "__main__":
    main()
