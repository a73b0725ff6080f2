"""A warp for each row, with butterfly shuffles and the fast exponential."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

__global__ void softmax_rows(const float* x, float* y, int cols) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;
  float peak = -INFINITY, sum = 0.f;
  for (int c = threadIdx.x; c < cols; c += 32) peak = fmaxf(peak, x[c]);
  for (int step = 16; step > 0; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, step));
  for (int c = threadIdx.x; c < cols; c += 32) sum += __expf(x[c] - peak);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  for (int c = threadIdx.x; c < cols; c += 32) y[c] = __expf(x[c] - peak) / sum;
}

torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty_like(x);
  softmax_rows<<<x.size(0), 32>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x);"
ext = load_inline("softmax_warp_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
