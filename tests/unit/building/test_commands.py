import dataclasses
from pathlib import Path

import pytest

from assay.building.architectures import arch_flags
from assay.building.compile_commands import CompileCommands
from assay.building.request import BuildRequest
from assay.building.shim import nvcc
from assay.building.toolchain import Toolchain


@pytest.mark.parametrize("kind", ["module", "plain"])
def test_a_units_compiler_and_flags_name_no_file(kind):
    units = ["a.cpp", "b.cu"]
    files = [{"path": unit, "text": ""} for unit in units]
    flags = {"cflags": ["-DHOST"], "cuda_cflags": ["-DDEVICE"]}
    request = BuildRequest(name="a", files=files, units=units, with_cuda=True, kind=kind, **flags)
    toolchain = dataclasses.replace(Toolchain.discover(), cxx=Path("/c++"), cuda_home=Path("/cuda"))
    commands = CompileCommands(request, toolchain, [])
    for index, (compiler, flag) in enumerate([("/c++", "-DHOST"), ("/cuda/bin/nvcc", "-DDEVICE")]):
        words = commands.compiler_and_flags(index)
        assert (words[0], {*words} & {"-DHOST", "-DDEVICE", "-c", "-o", *units}) == (compiler, {flag})
        assert commands.compile(index) == [*words, "-c", units[index], "-o", f".unit{index}.o"]


@pytest.mark.parametrize(
    ("device", "arch_list", "flags", "codes"),
    [
        ("9.0", "", [], ["compute_90", "sm_90"]),
        ("9.0", "8.0;9.0a", [], ["sm_90a"]),
        ("8.9", "Ampere", [], ["sm_86"]),
        ("9.0", "8.9+PTX", [], ["compute_89"]),
        ("9.0", "7.5 10.0a nonsense", [], ["compute_90", "sm_90"]),
        ("9.0", "8.0", ["-gencode=arch=compute_90a,code=sm_90a"], []),
    ],
)
def test_only_code_that_this_gpu_would_run_is_compiled(device, arch_list, flags, codes):
    assert [flag.rpartition("=")[2] for flag in arch_flags(device, arch_list, flags)] == codes


def test_unfamiliar_nvcc_steps_are_left_to_nvcc():
    assert nvcc.split_passes("#$ PATH=/bin\n#$ gcc -E a.cu\n#$ cicc a.ii\n", "id") is None
