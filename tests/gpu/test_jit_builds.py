"""Kernels are compiled ahead of the device, once, and as their own compiler would."""

import importlib.util
import json

import pytest
import torch
from support.judging import expect

from assay.context import RunContext
from assay.judging.coordinator.build_service import DryRunLink
from assay.judging.coordinator.prebuild import dry_run
from assay.judging.job import Job
from assay.judging.language_trials import PROBLEM
from assay.judging.options import Options
from assay.languages import all_languages
from assay.targets.gpus import visible_gpus

pytestmark = pytest.mark.gpu

RIGHT = all_languages()["triton"].trials[0]
TUNED = RIGHT.replace(
    "@triton.jit",
    "@triton.autotune([triton.Config({}, num_warps=each) for each in (1, 2, 4)], [])\n@triton.jit",
).replace("    y = torch", "    assert x.is_cuda and x.device.type == 'cuda'\n    y = torch")
# With a setting changed, the kernel is compiled in the candidate's own process.
COMPARING = """
import os
x = torch.empty(64, 128, device="cuda")
shared = double.warmup(x, x, grid=(1,))
double.device_caches.clear()
os.environ["TRITON_ALWAYS_COMPILE"] = "1"
own = double.warmup(x, x, grid=(1,))
assert own is not shared and own.asm["cubin"][:4] == shared.asm["cubin"][:4] == b"\\x7fELF"
assert own.asm["ptx"] == shared.asm["ptx"] and own.metadata == shared.metadata
"""
REWRITING = """
from triton.backends.nvidia.compiler import CUDABackend
make_ptx = CUDABackend.make_ptx
CUDABackend.make_ptx = lambda *arguments: make_ptx(*arguments) + "// rewritten"
x = torch.empty(64, 128, device="cuda")
assert double.warmup(x, x, grid=(1,)).asm["ptx"].endswith("rewritten")
"""


def run_dry(source):
    job, link = Job.from_text(PROBLEM, source, Options.of(target="cuda")), DryRunLink()
    return dry_run(job, visible_gpus()[0], RunContext(), link), link


def lowered(marker):
    """The cache's entries for the kernels with this name."""
    entries = (RunContext().cache_dir / "builds-v1/entries").glob("*/result")
    results = (each for each in entries if each.read_bytes().startswith(b"{"))
    return {each for each in results if json.loads(each.read_bytes())["metadata"]["name"] == marker}


def test_a_dry_run_compiles_every_configuration():
    assert run_dry(TUNED.replace("double", "three_ways"))[0] is None
    assert len(lowered("three_ways")) == 3


def test_the_verdict_asks_for_the_kernels_that_the_dry_run_has_compiled(gpu):
    source = TUNED.replace("double", "asked_twice")
    run_dry(source)
    before = lowered("asked_twice")
    expect(gpu.judge(PROBLEM, source), "accepted")
    assert lowered("asked_twice") == before != set()


@pytest.mark.parametrize(("name", "function"), [("cute", "double"), ("tilelang", "main")])
def test_other_languages_are_compiled_ahead_too(gpu, name, function):
    language, marker = all_languages()[name], f"ahead_in_{name}"
    if not importlib.util.find_spec(language.package):
        pytest.skip(f"{language.title} is not installed")

    def compiled():
        entries = (RunContext().cache_dir / "builds-v1/entries").glob("*/result")
        return {each for each in entries if marker.encode() in each.read_bytes()}

    source = language.trials[0].replace(function, marker)
    assert run_dry(source)[0] is None
    before = compiled()
    expect(gpu.judge(PROBLEM, source), "accepted")
    assert compiled() == before != set()


def test_a_dry_run_knows_the_number_of_multiprocessors():
    count = torch.cuda.get_device_properties(0).multi_processor_count
    assert (
        run_dry(f"{RIGHT}assert torch.cuda.get_device_properties(0).multi_processor_count == {count}")[0]
        is None
    )


@pytest.mark.parametrize(("change", "is_compile_error"), [("* oops", True), ("* 2", False)])
def test_a_dry_run_notes_a_compile_error(change, is_compile_error):
    assert run_dry(RIGHT.replace("* 2", change))[1].has_compile_error is is_compile_error


@pytest.mark.parametrize("script", [COMPARING, REWRITING], ids=["unchanged", "with a stage replaced"])
def test_the_kernel_is_the_one_that_the_candidates_triton_makes(script):
    failed, _ = run_dry(RIGHT + script)
    assert failed is None, failed.detail
