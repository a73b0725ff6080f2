// The shim for <c10/cuda/CUDAStream.h>.
#ifndef ASSAY_CUDA_STREAM_H
#define ASSAY_CUDA_STREAM_H

#include <assay/cuda_errors.h>

namespace c10::cuda {

class CUDAStream {
 public:
  cudaStream_t stream() const;
  operator cudaStream_t() const { return stream(); }
  DeviceIndex device_index() const { return device_.index(); }
  Device device() const { return device_; }
  int64_t id() const { return id_; }
  bool operator==(const CUDAStream& other) const noexcept { return device_ == other.device_ && id_ == other.id_; }
  bool operator!=(const CUDAStream& other) const noexcept { return !(*this == other); }

 private:
  CUDAStream();
  Device device_;
  int64_t id_;
};

CUDAStream getCurrentCUDAStream(DeviceIndex device = -1);
CUDAStream getDefaultCUDAStream(DeviceIndex device = -1);
void setCurrentCUDAStream(CUDAStream stream);
DeviceIndex current_device();
DeviceIndex device_count() noexcept;
void device_synchronize();
DeviceIndex ExchangeDevice(DeviceIndex device);
cudaError_t MaybeSetDevice(DeviceIndex device);

}  // namespace c10::cuda

#endif
