"""Eight elements a step, then the remainder."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

static float gelu(float v) { return 0.5f * v * (1.f + erff(v * 0.70710678f)); }

torch::Tensor run(torch::Tensor input) {
  auto output = torch::empty_like(input);
  const float* x = input.data_ptr<float>();
  float* y = output.data_ptr<float>();
  long n = input.numel(), i = 0;
  for (; i + 8 <= n; i += 8)
    for (int j = 0; j < 8; ++j) y[i + j] = gelu(x[i + j]);
  for (; i < n; ++i) y[i] = gelu(x[i]);
  return output;
}
"""
ext = load_inline("gelu_unrolled_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
