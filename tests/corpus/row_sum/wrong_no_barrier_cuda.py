"""The steps of the tree reduction have no barrier between them."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void row_sum(const float* x, float* y, int cols) {
  __shared__ float partial[512];
  int t = threadIdx.x;
  float sum = 0.f;
  for (int c = t; c < cols; c += 512) sum += x[blockIdx.x * cols + c];
  partial[t] = sum;
  for (int step = 256; step > 0; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
  }
  if (t == 0) y[blockIdx.x] = partial[0];
}

torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty({x.size(0)}, x.options());
  row_sum<<<x.size(0), 512>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x);"
ext = load_inline("row_sum_no_barrier_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
