"""The bound is inclusive, so one thread writes past the end."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

__global__ void silu(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) y[i] = __fdividef(x[i], 1.f + __expf(-x[i]));
}

torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty_like(x);
  int n = x.numel();
  silu<<<(n + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x);"
ext = load_inline(
    "silu_inclusive_bound_cuda", PROTOTYPE, SOURCE, functions=["run"], extra_cuda_cflags=["--use_fast_math"]
)


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
