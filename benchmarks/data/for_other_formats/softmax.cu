#include <cuda_runtime.h>

constexpr bool FLAWED = false;  // does not subtract the maximum

__global__ void softmax(const float* x, float* y, size_t lines, size_t length, size_t inner) {
    size_t line = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (line >= lines) return;
    size_t first = line / inner * length * inner + line % inner;
    float top = FLAWED ? 0.f : x[first], sum = 0;
    for (size_t k = 0; k < length && !FLAWED; ++k) top = fmaxf(top, x[first + k * inner]);
    for (size_t k = 0; k < length; ++k) sum += expf(x[first + k * inner] - top);
    for (size_t k = 0; k < length; ++k) y[first + k * inner] = expf(x[first + k * inner] - top) / sum;
}

extern "C" void solution(const float* x, int axis, float* y, const size_t* device_shape, size_t axes) {
    size_t shape[8], lines = 1, inner = 1;
    cudaMemcpy(shape, device_shape, axes * sizeof(size_t), cudaMemcpyDeviceToHost);
    for (int i = 0; i < axes; ++i) lines *= i == axis ? 1 : shape[i], inner *= i > axis ? shape[i] : 1;
    softmax<<<(lines + 127) / 128, 128>>>(x, y, lines, shape[axis], inner);
}
