"""A matrix product on tensor cores, in CUDA, on the current stream."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <ATen/cuda/CUDAContext.h>
#include <mma.h>
using namespace nvcuda::wmma;

template <class Fragment> __device__ void round_to_tf32(Fragment& part) {
  for (int i = 0; i < part.num_elements; ++i) part.x[i] = __float_to_tf32(part.x[i]);
}

// A warp makes 64 by 32 elements, and a block has four warps side by side.
__global__ void product(const float* a, const float* b, float* c, int n) {
  const int row = blockIdx.y * 64, column = blockIdx.x * 128 + threadIdx.x / 32 * 32;
  fragment<accumulator, 16, 16, 8, float> sums[4][2];
  for (auto& pair : sums) for (auto& sum : pair) fill_fragment(sum, 0.f);
  for (int k = 0; k < n; k += 8) {
    fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> left;
    fragment<matrix_b, 16, 16, 8, precision::tf32, row_major> right[2];
    for (int j = 0; j < 2; ++j) {
      load_matrix_sync(right[j], b + k * n + column + 16 * j, n);
      round_to_tf32(right[j]);
    }
    for (int i = 0; i < 4; ++i) {
      load_matrix_sync(left, a + (row + 16 * i) * n + k, n);
      round_to_tf32(left);
      for (int j = 0; j < 2; ++j) mma_sync(sums[i][j], left, right[j], sums[i][j]);
    }
  }
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 2; ++j)
      store_matrix_sync(c + (row + 16 * i) * n + column + 16 * j, sums[i][j], n, mem_row_major);
}

torch::Tensor run(torch::Tensor a, torch::Tensor b) {
  const int n = a.size(0);
  TORCH_CHECK(n % 128 == 0, "the size must be a multiple of 128");
  auto c = torch::empty_like(a);
  product<<<dim3(n / 128, n / 64), 128, 0, at::cuda::getCurrentCUDAStream()>>>(
      a.data_ptr<float>(), b.data_ptr<float>(), c.data_ptr<float>(), n);
  return c;
}
"""
extension = load_inline(
    "product", "torch::Tensor run(torch::Tensor, torch::Tensor);", SOURCE, functions=["run"]
)


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        return extension.run(a, b)
