"""Run by test_cluster.py, in a network namespace that has only a loopback device."""

import fcntl
import json
import os
import socket
import struct
import sys
from pathlib import Path

from support.servers import Server

import assay
from assay.batch.results import read_results

SET_INTERFACE_FLAGS, UP = 0x8914, 1
QUICK = {"target": "cpu", "time_budget": 0, "workers": 1}


def local(folder):
    return assay.run(folder / "jobs.jsonl", out=folder / "out", ray="local", **QUICK)


def served(folder):
    with Server(folder, "--ray", "local", "--workers", "1") as server:
        return assay.run(folder / "jobs.jsonl", out=folder / "out", server=server.url, time_budget=0)


def on_two_nodes(folder, *, second_builds):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    sizes = {"num_cpus": 1, "object_store_memory": 80 << 20}
    cluster.add_node(include_dashboard=False, **sizes)
    os.environ["ASSAY_CACHE_DIR"] = str(folder / "second-cache")
    victims = [cluster.add_node(resources={"assay_build_only": 1} if second_builds else {}, **sizes)]

    def kill_the_second(summary):
        if victims and not second_builds and summary.judged >= 3:
            cluster.remove_node(victims.pop(), allow_graceful=False)

    try:
        jobs, out = folder / "jobs.jsonl", folder / "out"
        return assay.run(jobs, out=out, ray=cluster.address, progress=kill_the_second, **QUICK)
    finally:
        cluster.shutdown()


def main(scenario, folder):
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    if scenario in ("local", "served"):
        summary = globals()[scenario](folder)
    else:
        summary = on_two_nodes(folder, second_builds=scenario == "builder")
    results = [json.loads(result.to_json()) for result in read_results(folder / "out")]
    (folder / "seen.json").write_text(
        json.dumps({"summary": json.loads(summary.to_json()), "results": results})
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
