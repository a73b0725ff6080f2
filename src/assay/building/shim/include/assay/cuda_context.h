// The shim for <ATen/cuda/CUDAContext.h>.
#ifndef ASSAY_CUDA_CONTEXT_H
#define ASSAY_CUDA_CONTEXT_H

#include <assay/cuda_stream.h>

#ifdef ASSAY_WITH_CUBLAS
#include <cublasLt.h>
#include <cublas_v2.h>
#endif

namespace at::cuda {

cudaDeviceProp* getCurrentDeviceProperties();
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device);
int warp_size();

#ifdef ASSAY_WITH_CUBLAS
cublasHandle_t getCurrentCUDABlasHandle(ASSAY_BLAS_HANDLE_PARAMETERS);
cublasLtHandle_t getCurrentCUDABlasLtHandle();

namespace blas {
const char* _cublasGetErrorEnum(cublasStatus_t status);
}
#endif

}  // namespace at::cuda

#define AT_CUDA_CHECK(CALL) C10_CUDA_CHECK(CALL)
#define TORCH_CUDABLAS_CHECK(CALL)                                                               \
  do {                                                                                           \
    cublasStatus_t assay_status = CALL;                                                          \
    TORCH_CHECK(assay_status == CUBLAS_STATUS_SUCCESS, "CUDA error: ",                           \
                ::at::cuda::blas::_cublasGetErrorEnum(assay_status), " when calling `" #CALL "`"); \
  } while (0)

#endif
