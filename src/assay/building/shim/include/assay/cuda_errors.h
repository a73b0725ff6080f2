// The shim for <c10/cuda/CUDAException.h>.
#ifndef ASSAY_CUDA_ERRORS_H
#define ASSAY_CUDA_ERRORS_H

#include <assay/aten.h>
#include <cuda_runtime_api.h>

namespace c10::cuda {
void c10_cuda_check_implementation(int32_t error, const char* file, const char* function,
                                   ASSAY_CUDA_LINE_TYPE line, bool with_device_assertions);
}

#define C10_CUDA_CHECK(CALL)                                                                                   \
  do {                                                                                                         \
    const cudaError_t assay_error = CALL;                                                                      \
    ::c10::cuda::c10_cuda_check_implementation(static_cast<int32_t>(assay_error), __FILE__, __func__, __LINE__, \
                                               true);                                                          \
  } while (0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

#endif
