// The shim for <c10/cuda/CUDAGuard.h>.
#ifndef ASSAY_CUDA_GUARD_H
#define ASSAY_CUDA_GUARD_H

#include <assay/cuda_stream.h>

namespace c10::cuda {

struct CUDAGuard {
  explicit CUDAGuard(DeviceIndex index) : original_(index == -1 ? current_device() : ExchangeDevice(index)) {}
  explicit CUDAGuard(Device device) : CUDAGuard(index_of(device)) {}
  CUDAGuard(const CUDAGuard&) = delete;
  CUDAGuard& operator=(const CUDAGuard&) = delete;
  ~CUDAGuard() { static_cast<void>(MaybeSetDevice(original_)); }

 private:
  static DeviceIndex index_of(Device device) {
    TORCH_CHECK(device.is_cuda(), "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
    return device.index();
  }
  DeviceIndex original_;
};

struct OptionalCUDAGuard {
  explicit OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) {
    if (device) guard_.emplace(*device);
  }
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
    if (index) guard_.emplace(*index);
  }

 private:
  std::optional<CUDAGuard> guard_;
};

}  // namespace c10::cuda

#endif
