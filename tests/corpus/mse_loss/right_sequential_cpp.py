"""One single-precision accumulator for nearly 100,000 terms."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

torch::Tensor run(torch::Tensor prediction, torch::Tensor target) {
  const float* p = prediction.data_ptr<float>();
  const float* t = target.data_ptr<float>();
  long n = prediction.numel();
  float sum = 0.f;
  for (long i = 0; i < n; ++i) sum += (p[i] - t[i]) * (p[i] - t[i]);
  auto loss = torch::empty({1}, prediction.options());
  *loss.data_ptr<float>() = sum / n;
  return loss;
}
"""
ext = load_inline("mse_loss_sequential_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, prediction, target):
        return ext.run(prediction, target).squeeze()
