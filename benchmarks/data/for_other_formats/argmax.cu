constexpr bool FLAWED = false;  // takes the maximum to be positive

__global__ void argmax(const float* x, int* y, size_t lines, int length, size_t inner) {
    size_t line = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (line >= lines) return;
    const float* values = x + line / inner * length * inner + line % inner;
    float top = FLAWED ? 0.f : values[0];
    int best = 0;
    for (int k = 0; k < length; ++k)
        if (values[k * inner] > top) top = values[k * inner], best = k;
    y[line] = best;
}

// This problem passes its shape in the host's memory.
extern "C" void solution(const float* x, int axis, int* y, const int* shape, int axes) {
    size_t lines = 1, inner = 1;
    for (int i = 0; i < axes; ++i) lines *= i == axis ? 1 : shape[i], inner *= i > axis ? shape[i] : 1;
    argmax<<<(lines + 127) / 128, 128>>>(x, y, lines, shape[axis], inner);
}
