"""Kernels to audit, and a short way to audit them."""

import json

import assay
from support.judging import candidate, problem

SOFTMAX = problem("x.softmax(1)")
SOFTMAX_CPP = """
#include <cmath>
torch::Tensor softmax(torch::Tensor x) {
  auto y = torch::empty_like(x);
  const int64_t rows = x.size(0), cols = x.size(1);
  for (int64_t row = 0; row < rows; ++row) {
    const float* in = x.data_ptr<float>() + row * cols;
    float* out = y.data_ptr<float>() + row * cols;
    float top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < cols; ++i) top = std::fmax(top, in[i]);
    for (int64_t i = 0; i < cols; ++i) sum += std::exp(in[i] - top);
    for (int64_t i = 0; i < cols; ++i) out[i] = std::exp(in[i] - top) / sum;
  }
  return y;
}
"""
SOFTMAX_CUDA = """
__device__ float block_sum(float value) {
  __shared__ float parts[128];
  parts[threadIdx.x] = value;
  __syncthreads();
  for (int step = 64; step > 0; step /= 2) {
    if (threadIdx.x < step) parts[threadIdx.x] += parts[threadIdx.x + step];
    __syncthreads();
  }
  return parts[0];
}
__global__ void rows_kernel(const float* x, float* y, int rows, int cols) {
  const int64_t start = blockIdx.x * (int64_t)cols;
  float top = -INFINITY, sum = 0;
  for (int i = 0; i < cols; ++i) top = fmaxf(top, x[start + i]);
  for (int i = threadIdx.x; i < cols; i += 128) sum += expf(x[start + i] - top);
  sum = block_sum(sum);
  for (int i = threadIdx.x; i < cols; i += 128) y[start + i] = expf(x[start + i] - top) / sum;
}
torch::Tensor softmax(torch::Tensor x) {
  auto y = torch::empty_like(x);
  rows_kernel<<<x.size(0), 128>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(0), x.size(1));
  return y;
}
"""
_SOFTMAX_TRITON = """
import triton
import triton.language as tl
@triton.jit
def rows_kernel(x_ptr, y_ptr, cols, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    mask = offsets < cols
    values = tl.load(x_ptr + tl.program_id(0) * cols + offsets, mask=mask, other=-float("inf"))
    raised = tl.exp(values - tl.max(values, 0))
    tl.store(y_ptr + tl.program_id(0) * cols + offsets, raised / tl.sum(raised, 0), mask=mask)
"""
SOFTMAX_TRITON = candidate(
    "y = torch.empty_like(x)\nrows_kernel[(len(x),)](x, y, x.size(1), 512)\nreturn y", top=_SOFTMAX_TRITON
)


def inline(code):
    sources = f'"torch::Tensor softmax(torch::Tensor x);", """{code}"""' if "<<<" in code else f'"""{code}"""'
    top = (
        "from torch.utils.cpp_extension import load_inline\n"
        f'built = load_inline("rows", {sources}, functions=["softmax"], extra_cflags=["-O2"])'
    )
    return candidate("built.softmax(x)", top=top)


def write_json(path, **fields):
    path.write_text(json.dumps(fields))
    return path


def own_mutants(folder, *replacements):
    """Each is (description, find, replace)."""
    mutants = [dict(zip(("description", "find", "replace"), each, strict=True)) for each in replacements]
    return write_json(folder / "mutants.json", mutants=mutants)


def audit(bench, problem_text, candidate_text=None, **options):
    problem_file, candidate_file = bench.write(problem_text, candidate_text or "")
    options = {"out": bench.folder / "audit", "target": bench.target} | options
    return assay.audit(problem_file, candidate_text and candidate_file, **options)


def row(audited, words):
    return next(each for each in audited.problems[0].mutants if words in each.description)
