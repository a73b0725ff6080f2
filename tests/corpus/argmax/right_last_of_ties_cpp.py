"""A linear search in which a later equal value wins."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

torch::Tensor run(torch::Tensor input) {
  long rows = input.size(0), cols = input.size(1);
  auto output = torch::zeros({rows}, input.options().dtype(torch::kInt64));
  int64_t* index = output.data_ptr<int64_t>();
  for (long r = 0; r < rows; ++r) {
    const float* x = input.data_ptr<float>() + r * cols;
    float best = -INFINITY;
    for (long c = 0; c < cols; ++c)
      if (x[c] >= best) {
        best = x[c];
        index[r] = c;
      }
  }
  return output;
}
"""
ext = load_inline("argmax_last_of_ties_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
