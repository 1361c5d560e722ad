"""What the benchmarks share: a throwaway project, a way to ask Trino, and the report."""

import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROUNDS = int(os.environ.get("ROUNDS", "3"))
PEERS = Path(os.environ["PEERS"])
LAKEHOUSE = os.environ["LAKEHOUSE_BIN"]
FIRST_QUERY = "SELECT count(DISTINCT vendor_name) FROM lakehouse.raw.taxis_spark"

times: dict[str, list[float]] = defaultdict(list)


def run(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def lakehouse(*arguments: str) -> str:
    return run(LAKEHOUSE, *arguments)


def environment() -> dict[str, str]:
    return dict(json.loads(lakehouse("env", "--format", "json")))


@contextmanager
def project() -> Iterator[None]:
    """Works in a new starter project with the minimal stack, and purges it afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["LAKEHOUSE_HOME"] = f"{folder}/home"
        os.environ["PATH"] += f":{PEERS}/bin"
        lakehouse("init", "bench")
        os.chdir("bench")
        os.replace("stacks/minimal.yaml", "stacks/lakehouse.yaml")
        try:
            yield
        finally:
            lakehouse("down", "--purge", "--yes")


def stack_with(name: str, body: str) -> str:
    path = Path(f"stacks/{name}.yaml")
    path.write_text(f"version: 1\nname: bench\ncomponents: {{ trino: {{}}, spark: {{}} }}\n{body}\n")
    return str(path)


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    times[name].append(time.perf_counter() - began)


def alternate(
    sides: dict[str, Callable[[], object]], before: Callable[[], object] = lambda: None, repeats: int = 3
) -> None:
    """Each round starts with another side, so that none always follows the same one."""
    order = list(sides.items())
    for number in range(repeats * ROUNDS):
        for name, side in order[number % len(order) :] + order[: number % len(order)]:
            before()
            with timed(name):
                side()


def query(url: str, sql: str) -> list[Any]:
    request = urllib.request.Request(f"{url}/v1/statement", sql.encode(), {"X-Trino-User": "bench"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page, rows = json.load(opener.open(request, timeout=60)), []
    while "nextUri" in page:
        page = json.load(opener.open(page["nextUri"], timeout=60))
        rows += page.get("data", [])
    return [] if "error" in page else rows


def wait_for_first_query(url: str) -> None:
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        try:
            if query(url, FIRST_QUERY) == [[3]]:
                return
        except OSError:
            pass
        time.sleep(0.2)
    raise RuntimeError("Trino never gave the right answer")


def trino_cli(url: str, sql: str) -> list[str]:
    options = ["--server", url, "--output-format=CSV_HEADER_UNQUOTED", "--disable-compression", "--execute", sql]
    return [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-jar",
        f"{PEERS}/trino-cli-476-executable.jar",
        *options,
    ]


def figure(name: str) -> str:
    found = times[name]
    spread = f" ({min(found):.3g}–{max(found):.3g})" if len(found) > 1 else ""
    return f"{statistics.median(found):.3g} s{spread}"


def report(rows: list[tuple[str, str]]) -> None:
    """Each row names a timing of ours and one of a peer's."""
    print("\n| Work | lakehouse | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    for ours, peer in rows:
        ratio = statistics.median(times[peer]) / statistics.median(times[ours])
        print(f"| {ours} | {figure(ours)} | {peer} | {figure(peer)} | {ratio:.2f}× |", flush=True)
