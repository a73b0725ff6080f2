#include <cstdint>

constexpr bool FLAWED = false;  // multiplies in 32 bits
constexpr uint32_t PRIME = (1u << 31) - 1;

__global__ void multiply(const uint32_t* a, const uint32_t* b, uint32_t* y, size_t count) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < count) y[i] = (FLAWED ? a[i] * b[i] : uint64_t(a[i]) * b[i]) % PRIME;
}

extern "C" void solution(const uint32_t* a, const uint32_t* b, uint32_t* y, size_t count) {
    multiply<<<(count + 255) / 256, 256>>>(a, b, y, count);
}
