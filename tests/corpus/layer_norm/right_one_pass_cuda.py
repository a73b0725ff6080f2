"""Takes the sum and the sum of squares in one pass."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

__global__ void normalise(const float* x, const float* w, const float* b, float* y, int cols, float eps) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;
  float sum = 0.f, squares = 0.f;
  for (int c = threadIdx.x; c < cols; c += 32) {
    sum += x[c];
    squares += x[c] * x[c];
  }
  for (int step = 16; step > 0; step /= 2) {
    sum += __shfl_xor_sync(0xffffffff, sum, step);
    squares += __shfl_xor_sync(0xffffffff, squares, step);
  }
  float mean = sum / cols;
  float scale = rsqrtf(fmaxf(squares / cols - mean * mean, 0.f) + eps);
  for (int c = threadIdx.x; c < cols; c += 32) y[c] = (x[c] - mean) * scale * w[c] + b[c];
}

torch::Tensor run(torch::Tensor x, torch::Tensor w, torch::Tensor b, double eps) {
  auto y = torch::empty_like(x);
  normalise<<<x.size(0), 32>>>(
      x.data_ptr<float>(), w.data_ptr<float>(), b.data_ptr<float>(), y.data_ptr<float>(), x.size(1), eps);
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x, torch::Tensor w, torch::Tensor b, double eps);"
ext = load_inline("layer_norm_one_pass_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.norm = nn.LayerNorm(cols)

    def forward(self, x):
        return ext.run(x, self.norm.weight, self.norm.bias, self.norm.eps)
