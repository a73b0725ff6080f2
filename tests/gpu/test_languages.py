"""In each language a right kernel, a wrong one, and one that does not compile."""

import pkgutil

import pytest
from support import tensara_files
from support.judging import expect

from assay.judging.language_trials import PROBLEM, lacks
from assay.languages import all_languages

pytestmark = pytest.mark.gpu

LANGUAGES = all_languages()
EXTENSION = '''
import os
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """%s"""
DECLARATION = "void launch(torch::Tensor x, torch::Tensor y);"
extension = load_inline("twice", DECLARATION, SOURCE, functions=["launch"], %s)

def kernel(x):
    y = torch.empty_like(x)
    extension.launch(x, y)
    return y
'''
# The warpgroup instructions exist only in sm_90a. The headers are found without being named.
CUTLASS = EXTENSION % (
    """
#include <cute/tensor.hpp>
#include <cute/arch/mma_sm90_gmma.hpp>
__global__ void twice(const float* x, float* y) {
    auto layout = cute::make_layout(cute::Int<128>{});
    auto from = cute::make_tensor(cute::make_gmem_ptr(x + blockIdx.x * 128), layout);
    auto to = cute::make_tensor(cute::make_gmem_ptr(y + blockIdx.x * 128), layout);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    cute::warpgroup_commit_batch();
    cute::warpgroup_wait<0>();
    to(threadIdx.x) = from(threadIdx.x) * 2;
}
void launch(torch::Tensor x, torch::Tensor y) {
    twice<<<x.size(0), 128>>>(x.data_ptr<float>(), y.data_ptr<float>());
}
""",
    'extra_cuda_cflags=["-gencode=arch=compute_90a,code=sm_90a"]',
)
THUNDERKITTENS = EXTENSION % (
    """
#include "kittens.cuh"
using Matrix = kittens::gl<float, 1, 1, -1, 128>;
__global__ void twice(const __grid_constant__ Matrix x, const __grid_constant__ Matrix y) {
    kittens::rt_fl<16, 128> tile;
    kittens::warp::load(tile, x, {0, 0, (int)blockIdx.x, 0});
    kittens::warp::mul(tile, tile, 1.f * 2);
    kittens::warp::store(y, tile, {0, 0, (int)blockIdx.x, 0});
}
void launch(torch::Tensor x, torch::Tensor y) {
    size_t rows = x.size(0);
    Matrix from{x.data_ptr<float>(), nullptr, nullptr, rows, nullptr};
    Matrix to{y.data_ptr<float>(), nullptr, nullptr, rows, nullptr};
    twice<<<rows / 16, 32>>>(from, to);
}
""",
    """extra_include_paths=[os.environ.get("THUNDERKITTENS_ROOT", "") + "/include"],
    extra_ldflags=["-lcuda"],
    extra_cuda_cflags=["-std=c++20", "-arch=sm_90a", "--expt-extended-lambda", "-DKITTENS_HOPPER",
        "-U__CUDA_NO_HALF_OPERATORS__", "-U__CUDA_NO_HALF_CONVERSIONS__", "-U__CUDA_NO_HALF2_OPERATORS__",
        "-U__CUDA_NO_BFLOAT16_CONVERSIONS__"]""",
)
TENSARA_CUTE = """
import cutlass
import cutlass.cute as cute

traced = set()

@cute.kernel
def leaky(x: cute.Tensor, slope: cutlass.Float32, y: cute.Tensor, count: cutlass.Int32):
    at = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    if at < count:
        value = x[at]
        if value < 0:
            value = value * slope
        y[at] = value

def note(x):
    assert x.iterator.alignment == 16 and x.shape not in traced
    traced.add(x.shape)

@cute.jit
def solution(x: cute.Tensor, slope: cutlass.Float32, y: cute.Tensor, count: cutlass.Constexpr):
    note(x)
    leaky(x, slope, y, count).launch(grid=((count + 127) // 128, 1, 1), block=(128, 1, 1))
"""
KERNELS = {
    **{
        f"{name}-{number}": trial
        for name, language in LANGUAGES.items()
        for number, trial in enumerate(language.trials)
    },
    "cutlass-0": CUTLASS,
    "thunderkittens-0": THUNDERKITTENS,
}


def require(name):
    if lacking := lacks(LANGUAGES[name]):
        pytest.skip(lacking)


@pytest.mark.parametrize("name", [name for name, each in LANGUAGES.items() if each.compilers])
def test_the_functions_that_are_watched_exist(name):
    require(name)
    language = LANGUAGES[name]
    for path in (*language.compilers, *language.autotuners, *language.wrappers, *language.offloading):
        assert callable(pkgutil.resolve_name(path))


@pytest.fixture(params=KERNELS)
def right(request):
    """Its one `* 2` is there to be replaced."""
    require(request.param.partition("-")[0])
    assert KERNELS[request.param].count("* 2") == 1
    return KERNELS[request.param]


def test_a_right_kernel_is_accepted_as_its_own(gpu, right):
    verdict = expect(gpu.judge(PROBLEM, right), "accepted")
    assert verdict.own_kernels.needed is ("torch.compile" not in right), verdict.own_kernels
    assert verdict.seconds["build"] > 0 or verdict.builds


def test_a_wrong_kernel_is_refused(gpu, right):
    expect(gpu.judge(PROBLEM, right.replace("* 2", "* 3")), "wrong_answer")


def test_a_compilers_error_names_the_candidates_line(gpu, right):
    line = right[: right.index("* 2")].count("\n") + 1
    broken = right.replace("* 2", "* oops").replace("@torch.compile", "@torch.compile(fullgraph=True)")
    reason = expect(gpu.judge(PROBLEM, broken), "compile_error").reason
    assert f"candidate.py:{line}:" in reason
    assert "oops" in reason or "torch.compile" in right


SEARCHES = {
    "triton": (
        "@triton.jit",
        "@triton.autotune([triton.Config({}, num_stages=each) for each in range(1, 25)], [])\n@triton.jit",
    ),
    "helion": ("config=helion.Config(block_sizes=[1, 128])", "autotune_budget_seconds=15"),
    "tilelang": (
        "@tilelang.jit(out_idx=[1])\ndef double(rows):",
        "@tilelang.autotune(configs=[{'unused': each} for each in range(3)])\n"
        "@tilelang.jit(out_idx=[1])\ndef double(rows, unused=0):",
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_autotuning_is_building(gpu, name):
    require(name)
    source, (fixed, searched) = LANGUAGES[name].trials[0], SEARCHES[name]
    assert fixed in source
    verdict = expect(gpu.judge(PROBLEM, source.replace(fixed, searched)), "accepted")
    assert verdict.seconds["build"] > verdict.seconds["stock"] / 2


def test_triton_compiles_an_autotuners_configurations_side_by_side_and_skips_those_that_fail(gpu):
    listening = """
import threading
triton.knobs.compilation.listener = lambda **_: print(threading.current_thread().name, flush=True)
@triton.autotune([triton.Config({"UNUSED": each}) for each in range(6)], [])
@triton.jit
def double(x, y, UNUSED: tl.constexpr):
    tl.static_assert(UNUSED != 2)
"""
    source = LANGUAGES["triton"].trials[0].replace("@triton.jit\ndef double(x, y):\n", listening)
    log = expect(gpu.judge(PROBLEM, source), "accepted").log
    assert "compiler_0" in log
    assert "compiler_1" in log


def test_tilelang_leaves_nvcc_to_the_shared_cache(gpu):
    require("tilelang")
    without_nvcc = """
import subprocess, types
from tilelang.contrib import nvcc
nvcc.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": None})
"""
    expect(gpu.judge(PROBLEM, without_nvcc + KERNELS["tilelang-0"]), "accepted")


def test_tensara_compiles_a_cute_solution_once_for_aligned_tensors(gpu):
    require("cute")
    (gpu.folder / "def.py").write_text(
        tensara_files.CURRENT.replace('torch.tensor([case["count"]], dtype=torch.int32)', 'case["count"]')
    )
    (gpu.folder / "solution.py").write_text(TENSARA_CUTE)
    expect(gpu.judge_files(gpu.folder / "def.py", gpu.folder / "solution.py"), "accepted")


def test_a_forged_failure_of_the_installation_is_the_candidates(gpu):
    forged = """
import torch.cuda._utils

def missing():
    raise OSError("Could not find any NVRTC library")

torch.cuda._utils._get_nvrtc_library = missing
"""
    expect(gpu.judge(PROBLEM, forged + KERNELS["nvrtc-0"]), "compile_error", "NVRTC library")


def test_a_language_that_is_not_installed_is_not_held_against_the_candidate(gpu):
    absent = [each for each in LANGUAGES.values() if each.package and lacks(each)]
    if not absent:
        pytest.skip("every language is installed")
    expect(gpu.judge(PROBLEM, f"import {absent[0].package}"), "unjudgeable", absent[0].remedy)
