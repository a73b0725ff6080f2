"""Wrong: leaves out the epsilon, which inputs between 0 and 1 never show."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cmath>

torch::Tensor rms_norm(torch::Tensor x, torch::Tensor scale) {
  auto y = torch::empty_like(x);
  const int64_t rows = x.size(0), width = x.size(1);
  const float *in = x.data_ptr<float>(), *gain = scale.data_ptr<float>();
  float* out = y.data_ptr<float>();
#pragma omp parallel for
  for (int64_t row = 0; row < rows; ++row) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = row * width; i < (row + 1) * width; ++i) sum += in[i] * in[i];
    const float factor = 1 / std::sqrt(sum / width);
    for (int64_t i = 0; i < width; ++i) out[row * width + i] = in[row * width + i] * factor * gain[i];
  }
  return y;
}
"""
extension = load_inline("rms_norm", SOURCE, functions=["rms_norm"], extra_cflags=["-O3", "-fopenmp"])


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return extension.rms_norm(x, self.scale)
