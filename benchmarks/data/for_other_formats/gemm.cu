#include <cuda_fp16.h>
#include <mma.h>
#include <torch/extension.h>

using namespace nvcuda::wmma;

// One warp for each 16 x 16 tile of C = A B^T. A's tile is staged, since the last one may be cut short.
__global__ void gemm(const __half* a, const __half* b, __half* c, int rows, int columns, int depth) {
    __shared__ __align__(32) __half staged[256];
    __shared__ __align__(32) float sums[256];
    int row = blockIdx.y * 16, column = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> total;
    fill_fragment(total, 0.f);
    for (int k = 0; k < depth; k += 16) {
        size_t from = size_t(min(row + int(threadIdx.x) / 2, rows - 1)) * depth + k + threadIdx.x % 2 * 8;
        reinterpret_cast<int4*>(staged)[threadIdx.x] = *reinterpret_cast<const int4*>(a + from);
        __syncwarp();
        load_matrix_sync(left, staged, 16);
        load_matrix_sync(right, b + size_t(column) * depth + k, depth);
        mma_sync(total, left, right, total);
        __syncwarp();
    }
    store_matrix_sync(sums, total, 16, mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < 256 && row + i / 16 < rows; i += 32)
        c[size_t(row + i / 16) * columns + column + i % 16] = __float2half(sums[i]);
}

void run(torch::Tensor a, torch::Tensor b, torch::Tensor c) {
    gemm<<<dim3(b.size(0) / 16, (a.size(0) + 15) / 16), 32>>>(
        static_cast<__half*>(a.data_ptr()), static_cast<__half*>(b.data_ptr()), static_cast<__half*>(c.data_ptr()),
        a.size(0), b.size(0), a.size(1));
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
