import platform

import pytest

from assay.building.toolchain import Toolchain
from assay.doctor import _tools


@pytest.fixture
def conda(tmp_path):
    """The layout of conda-forge's cuda-nvcc. Gives the environment, and its folder under `targets`."""
    target = tmp_path / "targets" / ("x86_64-linux" if platform.machine() == "x86_64" else "sbsa-linux")
    for file in (tmp_path / "bin/nvcc", target / "include/cuda_runtime.h", target / "lib/stubs/libcuda.so"):
        file.parent.mkdir(parents=True)
        file.touch()
    return tmp_path, target


@pytest.mark.parametrize("named", [0, 1], ids=["environment", "target"])
def test_condas_toolkit_is_used_without_the_environments_other_libraries(conda, named, monkeypatch):
    prefix, target = conda
    monkeypatch.setenv("CUDA_HOME", str(conda[named]))
    toolchain = Toolchain.discover()
    assert toolchain.nvcc == prefix / "bin/nvcc"
    assert toolchain.cuda_include_dirs()[0] == target / "include"
    assert {target / "lib", prefix / "lib"} & set(toolchain.library_dirs(cuda=True)) == {target / "lib"}
    assert toolchain.driver_library() == target / "lib/stubs/libcuda.so"
    assert prefix in toolchain.readable()


def test_doctor_says_that_a_toolkit_without_headers_is_passed_over(conda, monkeypatch):
    prefix, target = conda
    (target / "include/cuda_runtime.h").unlink()
    monkeypatch.setenv("CUDA_HOME", str(prefix))
    toolchain = Toolchain.discover()
    assert toolchain.cuda_home != prefix
    assert [each.state for each in _tools(toolchain) if each.id == "CUDA_HOME"] == ["limited"]
