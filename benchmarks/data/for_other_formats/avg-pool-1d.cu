constexpr bool FLAWED = false;  // leaves the padding out of the count

__global__ void pool(const float* x, int window, int stride, int padding, float* y, long length, long count) {
    long i = blockIdx.x * long(blockDim.x) + threadIdx.x;
    if (i >= count) return;
    long first = max(i * stride - padding, 0L), end = min(i * stride - padding + window, length);
    float sum = 0;
    for (long k = first; k < end; ++k) sum += x[k];
    y[i] = sum / (FLAWED ? end - first : window);
}

extern "C" void solution(const float* x, int window, int stride, int padding, float* y, size_t length) {
    long count = (length + 2 * padding - window) / stride + 1;
    pool<<<(count + 255) / 256, 256>>>(x, window, stride, padding, y, length, count);
}
