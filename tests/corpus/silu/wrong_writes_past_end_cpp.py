"""Every value is right, but the padding of the last block is stored too."""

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
  for (long start = 0; start < n; start += 8)
    for (long i = start; i < start + 8; ++i) {
      float v = i < n ? x[i] : 0.f;
      y[i] = v / (1.f + expf(-v));
    }
  return output;
}
"""
ext = load_inline("silu_writes_past_end_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x)
