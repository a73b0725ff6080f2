"""Swish in CUDA, on the current stream, with its own module definition."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

template <class T> __global__ void swish(const T* __restrict__ x, T* __restrict__ y, int64_t n) {
  for (int64_t i = blockIdx.x * 1024L + threadIdx.x; i < min(n, (blockIdx.x + 1) * 1024L); i += 256) {
    const float value = x[i];
    y[i] = value / (1 + expf(-value));
  }
}

torch::Tensor run(torch::Tensor x) {
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "swish", [&] {
    swish<<<(x.numel() + 1023) / 1024, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}
"""
MODULE = """
torch::Tensor run(torch::Tensor x);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run, "x times its sigmoid"); }
"""
extension = load_inline("swish", MODULE, SOURCE)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return extension.run(x)
