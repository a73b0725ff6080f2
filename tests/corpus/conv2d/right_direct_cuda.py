"""A thread for each output pixel."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void direct(const float* x, const float* w, const float* bias, float* y,
                       int channels, int height, int width) {
  int at = blockIdx.x * blockDim.x + threadIdx.x, f = blockIdx.y, n = blockIdx.z;
  if (at >= height * width) return;
  float sum = bias[f];
  for (int c = 0; c < channels; ++c)
    for (int tap = 0; tap < 9; ++tap) {
      int i = at / width + tap / 3 - 1, j = at % width + tap % 3 - 1;
      if (i >= 0 && i < height && j >= 0 && j < width)
        sum += x[((n * channels + c) * height + i) * width + j] * w[(f * channels + c) * 9 + tap];
    }
  y[(n * gridDim.y + f) * height * width + at] = sum;
}

torch::Tensor run(torch::Tensor x, torch::Tensor w, torch::Tensor bias) {
  int batch = x.size(0), channels = x.size(1), height = x.size(2), width = x.size(3), filters = w.size(0);
  auto y = torch::empty({batch, filters, height, width}, x.options());
  direct<<<dim3((height * width + 127) / 128, filters, batch), 128>>>(
      x.data_ptr<float>(), w.data_ptr<float>(), bias.data_ptr<float>(), y.data_ptr<float>(),
      channels, height, width);
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x, torch::Tensor w, torch::Tensor bias);"
ext = load_inline("conv2d_direct_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, 3, padding=1)

    def forward(self, x):
        return ext.run(x, self.conv.weight, self.conv.bias)
