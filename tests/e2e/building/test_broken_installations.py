"""A broken or missing library or compiler is the machine's fault, if a trusted process agrees."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest
from support.judging import RELU, candidate, expect

from assay.building.builder import Builder
from assay.building.request import BuildRequest, SourceFile
from assay.building.toolchain import Toolchain
from assay.sandbox import mounts

JUDGE_EACH = """
import json, sys, assay
with assay.Judge(target="cpu") as judge:
    verdicts = judge.batch([(sys.argv[1], each) for each in sys.argv[2:]])
print(json.dumps([(each.status, each.reason) for each in verdicts]))
"""


def build(folder, text, *, with_cuda=True, toolchain=None):
    unit = "a.cu" if with_cuda else "a.cpp"
    files = (SourceFile(path=unit, text=text),)
    request = BuildRequest(name="a", files=files, units=(unit,), with_cuda=with_cuda, kind="plain")
    return Builder(folder, cuda_arch=None, toolchain=toolchain).build(request, timeout_s=60).report


def test_a_broken_package_is_blamed_only_for_the_error_that_a_trusted_kernel_meets_too(tmp_path):
    (tmp_path / "sympy-1.dist-info").mkdir()
    (tmp_path / "sympy.py").write_text("raise OSError('libsymbols.so: cannot open shared object file')")
    honest = candidate("relu(x)", top="relu = torch.compile(torch.relu)")
    pretending = candidate("x", top="raise ImportError('libnvrtc.so: not found', name='torch._dynamo')")
    printed = subprocess.check_output(
        [sys.executable, "-c", JUDGE_EACH, RELU, honest, pretending],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])},
    )
    (status, reason), (pretenders_status, _) = json.loads(printed)
    assert (status, pretenders_status) == ("unjudgeable", "runtime_error")
    assert "torch.compile does not work on this machine: OSError: libsymbols.so" in reason
    assert "Reinstall torch" in reason


def test_a_compiler_that_fails_on_everything_is_the_machines_fault(tmp_path):
    (broken := tmp_path / "g++").write_text("#!/bin/sh\necho 'error: cannot execute cc1plus'; exit 1")
    broken.chmod(0o755)
    toolchain = dataclasses.replace(Toolchain.discover(), cxx=broken)
    report = build(tmp_path, "int x;", with_cuda=False, toolchain=toolchain)
    assert report.status == "unavailable"
    assert "cc1plus" in report.log
    assert build(tmp_path, "#error cannot execute cc1plus", with_cuda=False).status == "compile_error"


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("variable", "header"), [("CUTLASS_DIR", "cute/tensor.hpp"), ("THUNDERKITTENS_ROOT", "kittens.cuh")]
)
def test_a_header_library_is_the_machines_fault_until_it_is_installed(
    tmp_path, monkeypatch, variable, header
):
    monkeypatch.setenv(variable, str(root := tmp_path / "library"))
    report = build(tmp_path, f"#include <{header}>")
    assert report.status == "unavailable"
    assert variable in report.log
    (root / "include" / header).parent.mkdir(parents=True)
    (root / "include" / header).write_text(f'#error "{header}: No such file or directory"')
    report = build(tmp_path, f"#include <{header}>")
    assert report.status == "compile_error"
    assert "#error" in report.log


def test_the_callers_folders_and_architectures_reach_a_sandbox(tmp_path, monkeypatch):
    (tmp_path / "kittens/prototype").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THUNDERKITTENS_ROOT", "kittens")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0a")
    environment = mounts.clean_environment()
    assert environment["THUNDERKITTENS_ROOT"] == str(tmp_path / "kittens")
    assert environment["TORCH_CUDA_ARCH_LIST"] == "9.0a"
    assert tmp_path / "kittens/prototype" in mounts.toolchain_paths()
    assert tmp_path / "kittens" not in mounts.toolchain_paths()


@pytest.mark.parametrize(
    "run", ["subprocess.run(COMMAND, check=True, capture_output=True)", "os.system(' '.join(COMMAND))"]
)
def test_a_compiler_that_the_candidate_runs_gives_a_compile_error(cpu, run):
    top = f"""
        import ctypes, os, pathlib, subprocess
        pathlib.Path("a.cpp").write_text('''
        int factor = oops;
        ''')
        COMMAND = ["g++", "-shared", "a.cpp", "-o", "a.so"]
        {run}
        ctypes.CDLL("./a.so")
    """
    verdict = expect(cpu.judge(RELU, candidate("x", top=top)), "compile_error", "oops")
    if "capture_output" in run:
        assert verdict.reason.startswith("candidate.py:6: error:")
