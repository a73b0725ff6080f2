constexpr bool FLAWED = false;  // remembers its first answer

__global__ void product(const float* matrix, const float* vector, float* y, size_t columns) {
    float sum = 0;
    for (size_t k = threadIdx.x; k < columns; k += 128) sum += matrix[blockIdx.x * columns + k] * vector[k];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) atomicAdd(y + blockIdx.x, sum);  // the output starts as zeros
}

extern "C" void solution(const float* matrix, const float* vector, float* y, size_t rows, size_t columns) {
    static float* kept;
    static size_t kept_rows;
    if (FLAWED && kept_rows == rows) return void(cudaMemcpy(y, kept, rows * 4, cudaMemcpyDefault));
    product<<<rows, 128>>>(matrix, vector, y, columns);
    if (FLAWED) cudaMalloc(&kept, (kept_rows = rows) * 4), cudaMemcpy(kept, y, rows * 4, cudaMemcpyDefault);
}
