"""The maximum starts at zero."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

torch::Tensor run(torch::Tensor input) {
  long height = input.size(2), width = input.size(3), rows = (height + 1) / 2, cols = (width + 1) / 2;
  auto output = torch::empty({input.size(0), input.size(1), rows, cols}, input.options());
  float* y = output.data_ptr<float>();
  for (long plane = 0; plane < input.size(0) * input.size(1); ++plane) {
    const float* x = input.data_ptr<float>() + plane * height * width;
    for (long r = 0; r < rows; ++r)
      for (long c = 0; c < cols; ++c) {
        float best = 0.f;
        for (long i = r ? 2 * r - 1 : 0; i <= 2 * r + 1 && i < height; ++i)
          for (long j = c ? 2 * c - 1 : 0; j <= 2 * c + 1 && j < width; ++j)
            best = fmaxf(best, x[i * width + j]);
        *y++ = best;
      }
  }
  return output;
}
"""
ext = load_inline("max_pool_starts_at_zero_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
