"""The epilogue of a linear layer in CUDA, with half of the batch on a second stream."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <ATen/cuda/CUDAContext.h>

__global__ void finish(torch::PackedTensorAccessor32<float, 2> y, float multiplier, float slope) {
  for (int column = threadIdx.x; column < y.size(1); column += blockDim.x) {
    const float value = y[blockIdx.x][column] * multiplier;
    y[blockIdx.x][column] = value > 0 ? value : value * slope;
  }
}

void run(torch::Tensor y, double multiplier, double slope) {
  finish<<<y.size(0), 512, 0, at::cuda::getCurrentCUDAStream()>>>(
      y.packed_accessor32<float, 2>(), multiplier, slope);
}
"""
extension = load_inline("finish", "void run(torch::Tensor, double, double);", SOURCE, functions=["run"])


class ModelNew(torch.nn.Module):
    def __init__(self, in_features, out_features, multiplier, negative_slope):
        super().__init__()
        self.gemm = torch.nn.Linear(in_features, out_features)
        self.epilogue = multiplier, negative_slope
        self.side = torch.cuda.Stream()

    def forward(self, x):
        y, half, main = self.gemm(x), len(x) // 2, torch.cuda.current_stream()
        self.side.wait_stream(main)
        with torch.cuda.stream(self.side):
            extension.run(y[half:], *self.epilogue)
        extension.run(y[:half], *self.epilogue)
        main.wait_stream(self.side)
        return y
