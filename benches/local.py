"""The local target's start against the bare JVMs, and `sql` against the Trino CLI."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from timing import (
    LAKEHOUSE,
    ROUNDS,
    alternate,
    environment,
    lakehouse,
    project,
    report,
    timed,
    trino_cli,
    wait_for_first_query,
)

BARE = "Trino and the metastore, started by hand"
MILLION = "SELECT a * 1000 + b AS n, format('trip %d', b) AS s, b / 7e0 AS d FROM UNNEST(sequence(0, 999)) x(a), UNNEST(sequence(0, 999)) y(b)"


def process_of(service: str) -> Path:
    return Path("/proc", Path(os.environ["LAKEHOUSE_HOME"], "stacks/bench/local", service, "pid").read_text())


def idle_mib() -> int:
    parents = [process_of(name) for name in ["minio", "postgres", "hive-metastore", "iceberg-rest", "trino", "../gate"]]
    children = [
        Path("/proc", pid)
        for parent in parents
        for pid in (parent / "task" / parent.name / "children").read_text().split()
    ]
    return (
        sum(int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) for process in parents + children)
        >> 10
    )


def start_bare(url: str) -> None:
    """The very commands that lakehouse runs, with MinIO and Postgres already up."""
    launches = []
    for process in map(process_of, ["hive-metastore", "trino"]):
        command, variables = [(process / part).read_text().split("\0")[:-1] for part in ["cmdline", "environ"]]
        launches.append((command, dict(variable.split("=", 1) for variable in variables)))
        os.kill(int(process.name), signal.SIGKILL)
    time.sleep(1)
    with timed(BARE):
        started = [
            subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            for command, variables in launches
        ]
        wait_for_first_query(url)
    for child in started:
        child.kill()
        child.wait()


def queries(url: str) -> None:
    for name, sql, rows in [("`select 1`", "select 1", 1), ("a million rows to CSV", MILLION, 10**6)]:

        def side(command: list[str], rows: int = rows) -> Callable[[], None]:
            def check() -> None:
                assert (
                    subprocess.check_output(command, stderr=subprocess.DEVNULL, stdin=subprocess.DEVNULL).count(b"\n")
                    == rows + 1
                )

            return check

        alternate(
            {
                f"`sql`, {name}": side([LAKEHOUSE, "sql", "--format=csv", sql]),
                f"Trino CLI, {name}": side(trino_cli(url, sql)),
            }
        )
        report([(f"`sql`, {name}", f"Trino CLI, {name}")])


def main() -> None:
    with project():
        lakehouse("demo", "--target", "local")
        variables = environment()
        for number in range(ROUNDS):
            start_bare(variables["TRINO_URL"])
            lakehouse("down")
            with timed("`up --target local` after `down`"):
                steps = lakehouse("up", "--timings")
                wait_for_first_query(variables["TRINO_URL"])
            print(steps if number == 0 else "", end="")
        report([("`up --target local` after `down`", BARE)])
        time.sleep(10)
        print(f"\nIdle memory on local: {idle_mib()} MiB")
        queries(variables["TRINO_URL"])


if __name__ == "__main__":
    main()
