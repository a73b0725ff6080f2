// The shim for <ATen/cuda/CUDAContext.h>.
#ifndef ASSAY_CUDA_CONTEXT_H
#define ASSAY_CUDA_CONTEXT_H

#include <assay/cuda_checks.h>
#include <assay/cuda_stream.h>

#ifdef ASSAY_WITH_CUBLAS
#include <cublasLt.h>
#endif

namespace at::cuda {

cudaDeviceProp* getCurrentDeviceProperties();
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device);
int warp_size();

#ifdef ASSAY_WITH_CUBLAS
cublasHandle_t getCurrentCUDABlasHandle(ASSAY_BLAS_HANDLE_PARAMETERS);
cublasLtHandle_t getCurrentCUDABlasLtHandle();
#endif

}  // namespace at::cuda

#endif
