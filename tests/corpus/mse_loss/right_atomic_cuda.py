"""Warp shuffles, then one atomic addition for each warp."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void mse(const float* p, const float* t, float* loss, int n) {
  float sum = 0.f;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    sum += (p[i] - t[i]) * (p[i] - t[i]);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(loss, sum / n);
}

torch::Tensor run(torch::Tensor p, torch::Tensor t) {
  auto loss = torch::zeros({1}, p.options());
  mse<<<64, 256>>>(p.data_ptr<float>(), t.data_ptr<float>(), loss.data_ptr<float>(), p.numel());
  return loss;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor p, torch::Tensor t);"
ext = load_inline("mse_loss_atomic_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def forward(self, prediction, target):
        return ext.run(prediction, target).squeeze()
