"""An atomic addition for each element."""

import torch.nn as nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <torch/extension.h>

__global__ void add_rows(const float* x, const int64_t* index, float* y, int n, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&y[index[i / cols] * cols + i % cols], x[i]);
}

torch::Tensor run(torch::Tensor x, torch::Tensor index, int64_t buckets) {
  auto y = torch::zeros({buckets, x.size(1)}, x.options());
  int n = x.numel();
  add_rows<<<(n + 255) / 256, 256>>>(
      x.data_ptr<float>(), index.data_ptr<int64_t>(), y.data_ptr<float>(), n, x.size(1));
  return y;
}
"""
PROTOTYPE = "torch::Tensor run(torch::Tensor x, torch::Tensor index, int64_t buckets);"
ext = load_inline("scatter_add_atomic_cuda", PROTOTYPE, SOURCE, functions=["run"])


class ModelNew(nn.Module):
    def __init__(self, buckets):
        super().__init__()
        self.buckets = buckets

    def forward(self, x, index):
        return ext.run(x, index, self.buckets)
