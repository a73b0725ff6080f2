constexpr bool FLAWED = false;  // counts without atomics

__global__ void count(const float* image, int bins, float* counts, size_t pixels) {
    __shared__ unsigned own[1024];
    for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    for (size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; i < pixels; i += gridDim.x * blockDim.x) {
        unsigned* cell = own + int(fminf(fmaxf(image[i], 0.f), bins - 1.f));
        FLAWED ? ++*cell : atomicAdd(cell, 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) atomicAdd(counts + bin, float(own[bin]));
}

extern "C" void solution(const float* image, int bins, float* counts, size_t height, size_t width) {
    count<<<512, 256>>>(image, bins, counts, height * width);
}
