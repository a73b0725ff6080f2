constexpr bool FLAWED = false;  // stops one block early

__global__ void relu(const float* x, float* y, size_t count) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < count) y[i] = fmaxf(x[i], 0.f);
}

extern "C" void solution(const float* x, float* y, size_t rows, size_t columns) {
    relu<<<(rows * columns + 255) / 256 - FLAWED, 256>>>(x, y, rows * columns);
}
