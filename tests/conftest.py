import os
import shutil
import signal
import tempfile

import pytest
import torch
from support.judging import Bench, close_pools, lacking

from assay.building.toolchain import Toolchain
from assay.judging.coordinator.devices import Devices
from assay.targets.gpus import visible_gpus
from assay.targets.lease import Lease

HAS_GPU = bool(torch.version.cuda and visible_gpus())


def pytest_configure(config):
    # A shell ignores SIGINT in a background job, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # One cache for the whole run, parallel workers included, so that the one-off builds are made once.
    if "ASSAY_CACHE_DIR" not in os.environ:
        folder = os.environ["ASSAY_CACHE_DIR"] = tempfile.mkdtemp(prefix="test-cache-")
        os.chmod(folder, 0o755)  # noqa: PTH101
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Long files go first and unit tests last, so that parallel workers finish together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    gpu_tests, unit_tests = (config.rootpath / "tests" / name for name in ("gpu", "unit"))
    items.sort(
        key=lambda item: (
            not item.path.is_relative_to(gpu_tests),
            item.path not in slow_files,
            item.path.is_relative_to(unit_tests),
        )
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs an NVIDIA GPU and a CUDA build of torch")
    if item.get_closest_marker("nvcc") and Toolchain.discover().nvcc is None:
        lacking("nvcc")
    if (
        item.get_closest_marker("aarch64")
        and Devices.choose("aarch64", Toolchain.discover()).unsupported_reason
    ):
        lacking("the AArch64 tools")


@pytest.fixture(scope="session", autouse=True)
def own_cpu_lease():
    """A timed verdict pauses all others on its device, so each pytest process counts as a CPU of its own.

    The pauses only buy exact times, which no CPU test needs. A GPU's lease stays shared.
    """
    open_lease = Lease.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lease, "open", lambda name: open_lease(f"cpu-{os.getpid()}" if name == "cpu" else name))
        yield
        close_pools()


@pytest.fixture
def no_gpu(monkeypatch):
    if visible_gpus():  # only then, because a change of this variable restarts the fork server
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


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
