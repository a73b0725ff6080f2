"""Built with -ffast-math, in a form that never meets an infinity."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

torch::Tensor run(torch::Tensor input) {
  auto output = torch::empty_like(input);
  const float* x = input.data_ptr<float>();
  float* y = output.data_ptr<float>();
  long n = input.numel();
  for (long i = 0; i < n; ++i) {
    float e = expf(-fabsf(x[i]));
    y[i] = x[i] * (x[i] < 0.f ? e : 1.f) / (1.f + e);
  }
  return output;
}
"""
ext = load_inline("silu_fast_math_cpp", SOURCE, functions=["run"], extra_cflags=["-O2", "-ffast-math"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
