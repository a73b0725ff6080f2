"""Reads the 64-bit labels as 32-bit integers."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>
#include <math.h>

torch::Tensor run(torch::Tensor logits, torch::Tensor labels) {
  long rows = logits.size(0), classes = logits.size(1);
  const int* label = reinterpret_cast<const int*>(labels.data_ptr<int64_t>());
  double total = 0;
  for (long r = 0; r < rows; ++r) {
    const float* x = logits.data_ptr<float>() + r * classes;
    float peak = x[0];
    for (long c = 1; c < classes; ++c) peak = fmaxf(peak, x[c]);
    double sum = 0;
    for (long c = 0; c < classes; ++c) sum += expf(x[c] - peak);
    total += log(sum) + (peak - x[label[r]]);
  }
  auto loss = torch::empty({1}, logits.options());
  *loss.data_ptr<float>() = total / rows;
  return loss;
}
"""
ext = load_inline("cross_entropy_label_width_cpp", SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, logits, labels):
        return ext.run(logits, labels).squeeze()
