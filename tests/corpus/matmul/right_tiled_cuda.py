"""Tiles of 16 by 16 in shared memory."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void tiled(const float* a, const float* b, float* c, int rows, int depth, int cols) {
  __shared__ float left[16][16], right[16][16];
  int tx = threadIdx.x, ty = threadIdx.y;
  int i = blockIdx.y * 16 + ty, j = blockIdx.x * 16 + tx;
  float sum = 0.f;
  for (int start = 0; start < depth; start += 16) {
    left[ty][tx] = i < rows && start + tx < depth ? a[i * depth + start + tx] : 0.f;
    right[ty][tx] = j < cols && start + ty < depth ? b[(start + ty) * cols + j] : 0.f;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  if (i < rows && j < cols) c[i * cols + j] = sum;
}

torch::Tensor run(torch::Tensor a, torch::Tensor b) {
  int rows = a.size(0), depth = a.size(1), cols = b.size(1);
  auto c = torch::empty({rows, cols}, a.options());
  tiled<<<dim3((cols + 15) / 16, (rows + 15) / 16), dim3(16, 16)>>>(
      a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), rows, depth, cols);
  return c;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor a, torch::Tensor b);"
ext = load_inline("matmul_tiled_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, a, b):
        return ext.run(a, b)
