"""`seed` against mc and rclone, and against the most that MinIO can take in."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from timing import LAKEHOUSE, alternate, environment, lakehouse, project, report, run, stack_with

RCLONE_TUNING = (
    "--transfers=16 --no-check-dest --ignore-checksum --s3-no-check-bucket --s3-no-head --s3-disable-checksum"
    " --s3-chunk-size=16M"
)
LIMIT = "MinIO's own limit"
STREAMS = 4
# These rows are quick, and vary the most.
REPEATS = 7


def configure_peers(variables: dict[str, str]) -> None:
    key, secret, endpoint = [
        variables[f"AWS_{name}"] for name in ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT_URL"]
    ]
    os.environ |= {
        "MC_HOST_s3": endpoint.replace("//", f"//{key}:{secret}@"),
        "MC_CONFIG_DIR": "mc",
        "RCLONE_CONFIG": "/dev/null",
        "RCLONE_S3_PROVIDER": "Minio",
        "RCLONE_S3_ENDPOINT": endpoint,
        "RCLONE_S3_ACCESS_KEY_ID": key,
        "RCLONE_S3_SECRET_ACCESS_KEY": secret,
    }
    os.environ.pop("AWS_CA_BUNDLE", None)
    run("mc", "anonymous", "set", "upload", "s3/lakehouse/files/unsigned")


def empty() -> None:
    subprocess.run(["mc", "rm", "--recursive", "--force", "s3/lakehouse/files/"], capture_output=True, check=False)
    # So that each run has to hash the files, as a first one does.
    shutil.rmtree(Path(os.environ["LAKEHOUSE_CACHE"], "seeds"), ignore_errors=True)
    os.sync()


def send_bare(path: Path) -> None:
    """Unsigned slices straight from the kernel's cache, so that next to all of the time is the server's."""
    server, size = urlsplit(os.environ["RCLONE_S3_ENDPOINT"]), path.stat().st_size // STREAMS

    def send(number: int) -> None:
        with socket.create_connection((server.hostname, server.port or 80)) as connection, path.open("rb") as file:
            head = f"PUT /lakehouse/files/unsigned/{number} HTTP/1.1\r\nHost: s3\r\nContent-Length: {size}\r\n\r\n"
            connection.sendall(head.encode())
            connection.sendfile(file, number * size, size)
            assert connection.recv(100).startswith(b"HTTP/1.1 200")

    with ThreadPoolExecutor(STREAMS) as pool:
        list(pool.map(send, range(STREAMS)))


def command(*words: str) -> Callable[[], object]:
    return lambda: run(*words)


def compare(name: str, count: int, size: int) -> None:
    folder = Path(f"files{count}")
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.bin").write_bytes(os.urandom(size))
    file = stack_with("files", f"seeds: {{ {folder}: {{ from: ../{folder}, to: 's3://lakehouse/files' }} }}")
    ours = command(LAKEHOUSE, "seed", "-f", file)
    mc = command("mc", "mirror", "--quiet", "--max-workers=16", str(folder), "s3/lakehouse/files")
    peers = {
        f"mc, {name}": mc,
        f"rclone, {name}": command("rclone", "copy", *RCLONE_TUNING.split(), str(folder), ":s3:lakehouse/files"),
    }
    if count == 1:
        peers[LIMIT] = lambda: send_bare(folder / "0.bin")
    alternate({**peers, f"`seed`, {name}": ours}, empty, REPEATS)
    empty()
    ours()
    assert len(run("mc", "ls", "s3/lakehouse/files/").splitlines()) == count
    idle = (f"`seed`, {name}, nothing to do", f"mc mirror, {name}")
    alternate(dict(zip(idle, [ours, mc], strict=True)), repeats=REPEATS)
    report([*((f"`seed`, {name}", peer) for peer in peers), idle])


def main() -> None:
    with project():
        lakehouse("up", "--target", "local")
        configure_peers(environment())
        os.environ["LAKEHOUSE_CACHE"] = "cache"
        compare("448 MiB", 1, 448 << 20)
        compare("2,000 × 16 KiB", 2000, 16 << 10)


if __name__ == "__main__":
    main()
