"""The maximum starts at FLT_MIN, which is positive."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <float.h>
#include <math.h>

torch::Tensor run(torch::Tensor input) {
  long rows = input.size(0), cols = input.size(1);
  auto output = torch::empty_like(input);
  for (long r = 0; r < rows; ++r) {
    const float* x = input.data_ptr<float>() + r * cols;
    float* y = output.data_ptr<float>() + r * cols;
    float peak = FLT_MIN, sum = 0.f;
    for (long c = 0; c < cols; ++c) {
      if (x[c] > peak) {
        sum *= expf(peak - x[c]);
        peak = x[c];
      }
      sum += expf(x[c] - peak);
    }
    for (long c = 0; c < cols; ++c) y[c] = expf(x[c] - peak) / sum;
  }
  return output;
}
"""
ext = load_inline("softmax_flt_min_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
