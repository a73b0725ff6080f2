"""Real Ray clusters, kept off every network but a loopback of their own."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support.gates import Gate
from support.judging import ITSELF, RELU, candidate, lacking, problem, write_jobs

import assay
from assay.building.builder import Builder
from assay.building.cache import default_cache_dir

ISOLATED = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
EXTENSION = f"built_elsewhere_{time.time_ns()}"


pytestmark = pytest.mark.slow


def run_scenario(scenario, folder, pairs):
    if importlib.util.find_spec("ray") is None:
        lacking("Ray")
    if not shutil.which("unshare") or subprocess.call([*ISOLATED, "true"]):
        lacking("a network namespace")
    # Unless it finds this file, Ray's head asks the cloud's metadata service where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
    write_jobs(folder, pairs)
    with tempfile.TemporaryDirectory(prefix="ray") as short:  # for its sockets' paths
        environment = {
            "HOME": str(folder),
            "ASSAY_CACHE_DIR": str(default_cache_dir()),
            "PYTHONPATH": os.pathsep.join(
                map(str, [Path(__file__).parents[2], Path(assay.__file__).parents[1]])
            ),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1
        }
        command = [*ISOLATED, sys.executable, Path(__file__).with_name("ray_scenarios.py"), scenario, folder]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    seen = json.loads((folder / "seen.json").read_text())
    return seen["summary"], seen["results"]


def test_a_server_starts_a_cluster_and_a_run_uses_it(tmp_path):
    summary, _ = run_scenario("served", tmp_path, [(RELU, ITSELF), (RELU, candidate("-x"))])
    assert summary["statuses"] == {"accepted": 1, "wrong_answer": 1}


def copy_one_off_builds(cache):
    """Making them once more would take most of the test."""
    Builder(default_cache_dir(), cuda_arch=None).prepare(cuda=False)
    for manifest in default_cache_dir().glob("*/entries/*/entry.json"):
        if json.loads(manifest.read_text())["key"]["kind"] in ("ShimKey", "HostHeaderKey"):
            shutil.copytree(manifest.parent, cache / manifest.parent.relative_to(default_cache_dir()))


@pytest.fixture(scope="module")
def three_nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    top = f"""
        from torch.utils.cpp_extension import load_inline
        source = "torch::Tensor run(torch::Tensor x) {{ return x.relu(); }}"
        extension = load_inline("{EXTENSION}", source, functions="run")
    """
    gated = problem("x * 2", top=Gate(folder).code)
    pairs = [(RELU, candidate("extension.run(x)", top=top)), (gated, ITSELF), (gated, candidate("x * 3"))]
    copy_one_off_builds(folder / "builder-cache")
    return folder, *run_scenario("three nodes", folder, pairs)


def test_the_work_of_a_killed_node_is_done_again(three_nodes):
    _, summary, results = three_nodes
    assert [result["status"] for result in results[1:]] == ["accepted", "wrong_answer"]
    assert "node-lost" in [warning["id"] for warning in summary["warnings"]]
    assert summary["machine_failures"] == 0


def test_one_node_builds_for_another_without_a_shared_cache(three_nodes):
    def holds_it(cache):
        return any(EXTENSION in entry.read_text() for entry in cache.rglob("entry.json"))

    folder, _, results = three_nodes
    assert results[0]["status"] == "accepted", results[0]["reason"]
    assert holds_it(folder / "builder-cache")
    assert not holds_it(default_cache_dir())
