"""The stack on kind against kind, kubectl and helmfile, which get what `lakehouse render` writes and the same data."""

import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from timing import (
    ROUNDS,
    alternate,
    environment,
    figure,
    lakehouse,
    project,
    report,
    run,
    stack_with,
    timed,
    trino_cli,
    wait_for_first_query,
)

PEER, ONE_BY_ONE = "kind, kind load, helmfile", "The same, one step at a time"
PEER_JOB = "docker build, kind load, spark-submit, Trino CLI"
COUNT = "SELECT count(*) FROM lakehouse.raw.taxis_spark"


def render(state: Path, cluster: str, url: str) -> None:
    lakehouse("render", "out")
    shutil.copy(state / "credentials.json", "out")
    lakehouse("render", "out")
    config = yaml.safe_load(Path("out/kind.yaml").read_text())
    data = run("docker", "volume", "inspect", "--format={{.Mountpoint}}", cluster).strip()
    config["nodes"][0]["extraMounts"] = [{"hostPath": data, "containerPath": "/var/lakehouse"}]
    # The peer has no gate, so it gets Trino on a node port.
    trino = yaml.safe_load(Path("out/values/trino.yaml").read_text())
    trino["type"], trino["ports"][0]["nodePort"] = "NodePort", 30080
    Path("out/values/trino.yaml").write_text(json.dumps(trino))
    mapping = {"listenAddress": "127.0.0.1", "hostPort": int(url.rsplit(":")[-1]), "containerPort": 30080}
    config["nodes"][0]["extraPortMappings"].append(mapping)
    Path("out/kind.yaml").write_text(json.dumps(config))
    volumes = json.loads(run("kubectl", "get", "persistentvolumes", "-o", "json"))
    for volume in volumes["items"]:
        volume["metadata"] = {"name": volume["metadata"]["name"]}
        volume["spec"]["claimRef"] = {key: volume["spec"]["claimRef"][key] for key in ["name", "namespace"]}
    Path("out/volumes.json").write_text(json.dumps(volumes))


def helmfile(concurrency: int = 0) -> None:
    run(
        "helmfile",
        "--kubeconfig",
        Path("peer").resolve(),
        "--file=out/helmfile.yaml",
        "sync",
        "--skip-deps",
        f"--concurrency={concurrency}",
    )


def peer_up(url: str, at_once: bool) -> None:
    run("kind", "create", "cluster", "--config=out/kind.yaml", "--kubeconfig=peer")
    run(
        "kubectl",
        "--kubeconfig=peer",
        "apply",
        "-f",
        "out/volumes.json",
        "-f",
        "out/objects.yaml",
        "-f",
        "out/secrets.yaml",
    )
    with ThreadPoolExecutor(8 if at_once else 1) as pool:
        list(
            pool.map(
                lambda image: run("kind", "load", "docker-image", "--name=bench", image),
                Path("out/images.txt").read_text().split(),
            )
        )
    helmfile(0 if at_once else 1)
    wait_for_first_query(url)


def peer_down() -> None:
    for namespace in ["trino", "metastore", "minio"]:
        run(
            "kubectl",
            "--kubeconfig=peer",
            "delete",
            "deployments,statefulsets",
            "--all",
            "--cascade=foreground",
            "-n",
            namespace,
        )
    run("kind", "delete", "cluster", "--name=bench", "--kubeconfig=peer")


def starts(url: str) -> None:
    for number in range(ROUNDS):
        for name, command in [("`up` on kind after `stop`", "stop"), ("`up` on kind after `down`", "down")]:
            lakehouse(command)
            with timed(name):
                steps = lakehouse("up", "--timings")
                wait_for_first_query(url)
            print(f"{name}\n{steps}" if number == 0 else "", end="", flush=True)
        for command in ["up", "plan", "status"] * 3:
            with timed(f"`{command}`, nothing to do"):
                lakehouse(command)
        lakehouse("down")
        for name in [PEER, ONE_BY_ONE] if number == 0 else [PEER]:
            with timed(name):
                peer_up(url, at_once=name == PEER)
            for _ in range(3):
                with timed("helmfile sync"):
                    helmfile()
            peer_down()
        lakehouse("up")


def edits(url: str, cluster: str) -> None:
    """The peer submits with the very pod that lakehouse would, but with the code in an image."""
    script, image = Path("jobs/main_iceberg.py"), json.loads(lakehouse("pull", "--json"))["spark"]
    job = lakehouse("run", "jobs/main_iceberg.yaml", "--detach").strip()
    objects = json.loads(run("kubectl", "get", "pod,configmap", f"{job}-submit", "-n", "spark-operator", "-o", "json"))
    lakehouse("jobs", "wait", job)
    for item in objects["items"]:
        item["metadata"] = {key: item["metadata"][key] for key in ["name", "namespace"]}
    submission = re.sub(r'http://[^"]*/main_iceberg\.py', "local:///opt/main.py", json.dumps(objects))
    Path("jobs/Dockerfile").write_text(f"FROM {image}\nCOPY --chmod=644 main_iceberg.py /opt/main.py\n")
    for number in range(ROUNDS):
        script.write_text(f"{script.read_text()}# {time.time()}\n")
        with timed("Edit a job and run it, checked"):
            lakehouse("run", "jobs/main_iceberg.yaml")
        tag, name = f"localhost/edited:{number}", f"peer{number}"
        with timed(PEER_JOB):
            run("docker", "build", "--tag", tag, "jobs")
            run("kind", "load", "docker-image", f"--name={cluster}", tag)
            run("kubectl", "create", "-f", "-", stdin=submission.replace(image, tag).replace(job, name))
            for condition in ["create", "jsonpath={.status.phase}=Succeeded"]:
                run(
                    "kubectl",
                    "wait",
                    f"pod/{name}-driver",
                    "-n",
                    "spark-operator",
                    f"--for={condition}",
                    "--timeout=5m",
                )
            assert run(*trino_cli(url, COUNT)).split()[-1] == "1000"
        run("docker", "rmi", tag)


def many_releases() -> None:
    Path("stacks/chart/templates").mkdir(parents=True)
    Path("stacks/chart/Chart.yaml").write_text("{ apiVersion: v2, name: chart, version: 1.0.0 }")
    Path("stacks/chart/templates/map.yaml").write_text("{ apiVersion: v1, kind: ConfigMap, metadata: { name: map } }")
    file = stack_with("many", "releases:\n" + "".join(f"  r{number}: {{ chart: chart }}\n" for number in range(50)))
    with timed("`up`, adding 50 releases"):
        lakehouse("up", "-f", file)
    alternate({"`up`, 50 releases, nothing to do": lambda: lakehouse("up", "-f", file)})
    print(
        *(f"| {name} | {figure(name)} |" for name in ["`up`, adding 50 releases", "`up`, 50 releases, nothing to do"]),
        sep="\n",
    )


def main() -> None:
    with project():
        os.environ["PATH"] += f":{json.loads(lakehouse('pull', '--json'))['tools']}/bin"
        lakehouse("demo")
        variables, state = environment(), Path(os.environ["LAKEHOUSE_HOME"], "stacks/bench")
        os.environ["KUBECONFIG"], url = variables["KUBECONFIG"], variables["TRINO_URL"]
        cluster = f"lakehouse-bench-{json.loads((state / 'state.json').read_text())['id'][:8]}"
        render(state, cluster, url)
        starts(url)
        time.sleep(10)
        memory = run("docker", "stats", "--no-stream", "--format={{.MemUsage}}", f"{cluster}-control-plane")
        down, idle = (
            "`up` on kind after `down`",
            [(f"`{command}`, nothing to do", "helmfile sync") for command in ["up", "plan", "status"]],
        )
        report([(down, PEER), (down, ONE_BY_ONE), ("`up` on kind after `stop`", PEER), *idle])
        edits(url, cluster)
        report([("Edit a job and run it, checked", PEER_JOB)])
        print(f"\nIdle memory on kind: {memory.split('/')[0]}")
        many_releases()


if __name__ == "__main__":
    main()
