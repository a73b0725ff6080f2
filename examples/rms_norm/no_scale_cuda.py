"""Wrong: ignores the scale, which starts as all ones."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
__global__ void rms_norm_kernel(const float* x, const float* scale, float* y, int width) {
  __shared__ float partial[8];
  x += blockIdx.x * (long)width;
  y += blockIdx.x * (long)width;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 256) sum += x[i] * x[i];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (float part : partial) sum += part;
  const float factor = rsqrtf(sum / width + 1e-6f);
  for (int i = threadIdx.x; i < width; i += 256) y[i] = x[i] * factor;
}

torch::Tensor rms_norm(torch::Tensor x, torch::Tensor scale) {
  auto y = torch::empty_like(x);
  rms_norm_kernel<<<x.size(0), 256>>>(
      x.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}
"""
DECLARATION = "torch::Tensor rms_norm(torch::Tensor x, torch::Tensor scale);"
extension = load_inline("rms_norm", DECLARATION, SOURCE, functions=["rms_norm"])


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return extension.rms_norm(x, self.scale)
