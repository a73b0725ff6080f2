"""Split-K into an output that was never cleared."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void split_k(const float* a, const float* b, float* c, int rows, int depth, int cols) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= rows * cols) return;
  int i = at / cols, j = at % cols;
  float sum = 0.f;
  for (int k = blockIdx.y; k < depth; k += gridDim.y) sum = fmaf(a[i * depth + k], b[k * cols + j], sum);
  atomicAdd(c + at, sum);
}

torch::Tensor run(torch::Tensor a, torch::Tensor b) {
  int rows = a.size(0), depth = a.size(1), cols = b.size(1);
  auto c = torch::empty({rows, cols}, a.options());
  split_k<<<dim3((rows * cols + 255) / 256, 8), 256>>>(
      a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), rows, depth, cols);
  return c;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor a, torch::Tensor b);"
ext = load_inline("matmul_assumes_zeros_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, a, b):
        return ext.run(a, b)
