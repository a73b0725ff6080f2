"""Adds into an output that was never cleared."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

torch::Tensor run(torch::Tensor input) {
  long rows = input.size(0), cols = input.size(1);
  auto output = torch::empty({rows}, input.options());
  const float* x = input.data_ptr<float>();
  float* y = output.data_ptr<float>();
  for (long r = 0; r < rows; ++r)
    for (long c = 0; c < cols; ++c) y[r] += x[r * cols + c];
  return output;
}
"""
ext = load_inline("row_sum_assumes_zeros_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
