import os
import shutil
import tempfile

import pytest
import torch
from support.judging import Bench, close_pools, lacking

from assay.building.toolchain import Toolchain
from assay.judging.coordinator.devices import Devices
from assay.targets.gpus import visible_gpus

HAS_GPU = bool(torch.version.cuda and visible_gpus())


def pytest_configure(config):
    # One cache for the whole run, parallel workers included, so that the bridge is built once.
    if "ASSAY_CACHE_DIR" not in os.environ:
        folder = os.environ["ASSAY_CACHE_DIR"] = tempfile.mkdtemp(prefix="test-cache-")
        os.chmod(folder, 0o755)  # noqa: PTH101
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_sessionfinish():
    close_pools()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU and a CUDA build of torch")
    if item.get_closest_marker("nvcc") and Toolchain.discover().nvcc is None:
        lacking("nvcc")
    if item.get_closest_marker("aarch64") and Devices.choose("aarch64", Toolchain.discover()).obstacle:
        lacking("the AArch64 tools")


@pytest.fixture
def cpu(tmp_path):
    return Bench(tmp_path, "cpu")


@pytest.fixture
def gpu(tmp_path):
    return Bench(tmp_path, "cuda")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def bench(request, tmp_path):
    """For what must hold on both targets."""
    return Bench(tmp_path, request.param)
