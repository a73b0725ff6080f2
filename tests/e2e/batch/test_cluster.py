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
from support.judging import ITSELF, RELU, candidate, lacking, problem, write_jobs

from assay.building.builder import Builder
from assay.building.cache import default_cache_dir

ISOLATED = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]


@pytest.fixture
def play(tmp_path):
    if importlib.util.find_spec("ray") is None:
        lacking("Ray")
    if not shutil.which("unshare") or subprocess.call([*ISOLATED, "true"]):
        lacking("a network namespace")
    # Unless it finds this file, Ray's head asks the cloud's metadata service where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")

    def play(scenario, pairs):
        write_jobs(tmp_path, pairs)
        with tempfile.TemporaryDirectory(prefix="ray") as short:  # for its sockets' paths
            environment = {
                "HOME": str(tmp_path),
                "ASSAY_CACHE_DIR": str(default_cache_dir()),
                "PYTHONPATH": str(Path(__file__).parents[2]),
                "RAY_TMPDIR": short,
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to 127.0.0.1
            }
            command = [
                *ISOLATED,
                sys.executable,
                Path(__file__).with_name("ray_scenarios.py"),
                scenario,
                tmp_path,
            ]
            done = subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=240)
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        seen = json.loads((tmp_path / "seen.json").read_text())
        return seen["summary"], seen["results"]

    return play


@pytest.mark.parametrize("scenario", ["local", "served"])
def test_a_run_or_a_server_starts_a_cluster(play, scenario):
    summary, _ = play(scenario, [(RELU, ITSELF), (RELU, candidate("-x"))])
    assert summary["statuses"] == {"accepted": 1, "wrong_answer": 1}


def test_the_work_of_a_killed_node_is_done_again(play):
    slow = "import time; time.sleep(0.5)"
    pairs = [(problem(f"x * {n}"), candidate(f"x * {n + n % 2}", top=slow)) for n in range(1, 15)]
    summary, results = play("killed", pairs)
    assert [result["status"] for result in results] == ["wrong_answer", "accepted"] * 7
    assert "node-lost" in [warning["id"] for warning in summary["warnings"]]
    assert summary["machine_failures"] == 0


def copy_the_bridge(cache):
    """Building it once more would take most of the test."""
    Builder(default_cache_dir(), cuda_arch=None).prepare(cuda=False)
    for manifest in default_cache_dir().glob("*/entries/*/entry.json"):
        if json.loads(manifest.read_text())["key"]["kind"] in ("KitKey", "HostHeaderKey"):
            shutil.copytree(manifest.parent, cache / manifest.parent.relative_to(default_cache_dir()))


def test_one_node_builds_for_another_without_a_shared_cache(play, tmp_path):
    name = f"built_elsewhere_{time.time_ns()}"
    top = f"""
        from torch.utils.cpp_extension import load_inline
        source = "torch::Tensor run(torch::Tensor x) {{ return x.relu(); }}"
        extension = load_inline("{name}", source, functions="run")
    """
    copy_the_bridge(tmp_path / "second-cache")
    _, [result] = play("builder", [(RELU, candidate("extension.run(x)", top=top))])
    assert result["status"] == "accepted", result["reason"]

    def holds_it(cache):
        return any(name in entry.read_text() for entry in cache.rglob("entry.json"))

    assert holds_it(tmp_path / "second-cache")
    assert not holds_it(default_cache_dir())
