"""Run by test_cluster.py, in a network namespace that has only a loopback device."""

import fcntl
import json
import os
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from support.gates import Gate
from support.servers import Server

import assay
from assay.batch.results import read_results

SET_INTERFACE_FLAGS, UP = 0x8914, 1
QUICK = {"target": "cpu", "time_budget": 0, "workers": 1}


def served(folder):
    with Server(folder, "--ray", "local", "--workers", "1") as server:
        return assay.run(folder / "jobs.jsonl", out=folder / "out", server=server.url, time_budget=0)


def three_nodes(folder):
    """The head only builds, into a cache of its own. The judging node is replaced during a verdict."""
    from ray.cluster_utils import Cluster

    cluster, gate = Cluster(), Gate(folder)
    sizes = {"num_cpus": 1, "object_store_memory": 80 << 20}

    try:
        with mock.patch.dict(os.environ, ASSAY_CACHE_DIR=str(folder / "builder-cache")):
            cluster.add_node(include_dashboard=False, resources={"assay_build_only": 1}, **sizes)
        first = cluster.add_node(**sizes)
        with ThreadPoolExecutor(1) as thread:  # Ray starts nodes from the main thread only
            run = thread.submit(
                assay.run, folder / "jobs.jsonl", out=folder / "out", ray=cluster.address, **QUICK
            )
            try:
                gate.await_referee()
                cluster.add_node(**sizes)
                cluster.remove_node(first, allow_graceful=False)
            finally:
                gate.open()
            return run.result()
    finally:
        cluster.shutdown()


def main(scenario, folder):
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    summary = {"served": served, "three nodes": three_nodes}[scenario](folder)
    results = [json.loads(result.to_json()) for result in read_results(folder / "out")]
    (folder / "seen.json").write_text(
        json.dumps({"summary": json.loads(summary.to_json()), "results": results})
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
