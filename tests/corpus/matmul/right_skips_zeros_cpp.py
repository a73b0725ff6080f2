"""Adds scaled rows of b, and skips those whose factor is zero."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

torch::Tensor run(torch::Tensor left, torch::Tensor right) {
  long rows = left.size(0), depth = left.size(1), cols = right.size(1);
  auto output = torch::zeros({rows, cols}, left.options());
  const float* a = left.data_ptr<float>();
  const float* b = right.data_ptr<float>();
  float* c = output.data_ptr<float>();
  for (long i = 0; i < rows; ++i)
    for (long k = 0; k < depth; ++k) {
      float factor = a[i * depth + k];
      if (factor == 0.f) continue;
      for (long j = 0; j < cols; ++j) c[i * cols + j] += factor * b[k * cols + j];
    }
  return output;
}
"""
ext = load_inline("matmul_skips_zeros_cpp", SOURCE, functions=["run"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, a, b):
        return ext.run(a, b)
