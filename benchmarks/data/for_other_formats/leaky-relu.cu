constexpr bool FLAWED = false;  // knows only the first case's slope

__global__ void leaky(const float* x, float slope, float* y, size_t count) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < count) y[i] = x[i] > 0 ? x[i] : slope * x[i];
}

extern "C" void solution(const float* x, float slope, float* y, size_t rows, size_t columns) {
    leaky<<<(rows * columns + 255) / 256, 256>>>(x, FLAWED ? 0.01f : slope, y, rows * columns);
}
