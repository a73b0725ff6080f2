// The shim for <ATen/cuda/Exceptions.h>.
#ifndef ASSAY_CUDA_CHECKS_H
#define ASSAY_CUDA_CHECKS_H

#include <assay/cuda_errors.h>

#ifdef ASSAY_WITH_CUBLAS
#include <cublas_v2.h>

namespace at::cuda::blas {
const char* _cublasGetErrorEnum(cublasStatus_t status);
}
#endif

#define AT_CUDA_CHECK(CALL) C10_CUDA_CHECK(CALL)
#define TORCH_CUDABLAS_CHECK(CALL)                                                               \
  do {                                                                                           \
    cublasStatus_t assay_status = CALL;                                                          \
    TORCH_CHECK(assay_status == CUBLAS_STATUS_SUCCESS, "CUDA error: ",                           \
                ::at::cuda::blas::_cublasGetErrorEnum(assay_status), " when calling `" #CALL "`"); \
  } while (0)

#endif
