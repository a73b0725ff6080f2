// What the shim headers and the shim runtime must agree on. The shim runtime checks it against the real headers.
#ifndef ASSAY_SHARED_H
#define ASSAY_SHARED_H

#include <cstddef>
#include <cstdint>
#include <iosfwd>

// Name and value.
#define ASSAY_SCALAR_TYPES(_)                                                                          \
  _(Byte, 0) _(Char, 1) _(Short, 2) _(Int, 3) _(Long, 4) _(Half, 5) _(Float, 6) _(Double, 7)           \
  _(ComplexHalf, 8) _(ComplexFloat, 9) _(ComplexDouble, 10) _(Bool, 11) _(BFloat16, 15)                \
  _(Float8_e5m2, 23) _(Float8_e4m3fn, 24) _(UInt16, 27) _(UInt32, 28) _(UInt64, 29)
#define ASSAY_DEVICE_TYPES(_) _(CPU, 0) _(CUDA, 1) _(Meta, 14)
#define ASSAY_LAYOUTS(_) _(Strided, 0) _(Sparse, 1)
#define ASSAY_MEMORY_FORMATS(_) _(Contiguous, 0) _(Preserve, 1) _(ChannelsLast, 2) _(ChannelsLast3d, 3)

// Result and name of the const methods that take no argument.
#define ASSAY_TENSOR_QUERIES(_)                                                                        \
  _(int64_t, dim) _(int64_t, ndimension) _(int64_t, numel) _(int64_t, storage_offset)                  \
  _(int64_t, element_size) _(size_t, itemsize) _(size_t, nbytes) _(c10::IntArrayRef, sizes)            \
  _(c10::IntArrayRef, strides) _(c10::ScalarType, scalar_type) _(caffe2::TypeMeta, dtype)              \
  _(c10::Layout, layout) _(c10::Device, device) _(c10::DeviceIndex, get_device)                        \
  _(c10::TensorOptions, options) _(bool, defined) _(bool, is_cpu) _(bool, is_cuda) _(bool, is_meta)    \
  _(bool, is_sparse) _(bool, is_complex) _(bool, is_floating_point) _(bool, is_signed)                 \
  _(bool, is_conj) _(bool, is_neg) _(bool, is_inference) _(bool, _is_zerotensor)                       \
  _(bool, is_non_overlapping_and_dense) _(bool, requires_grad) _(void*, data_ptr)                      \
  _(void*, mutable_data_ptr) _(const void*, const_data_ptr)
#define ASSAY_OPTIONS_QUERIES(_)                                                                       \
  _(c10::Device, device) _(caffe2::TypeMeta, dtype) _(c10::Layout, layout) _(bool, requires_grad)      \
  _(bool, pinned_memory) _(std::optional<c10::Device>, device_opt)                                     \
  _(std::optional<caffe2::TypeMeta>, dtype_opt) _(std::optional<c10::Layout>, layout_opt)              \
  _(std::optional<bool>, pinned_memory_opt)
#define ASSAY_SCALAR_QUERIES(_)                                                                        \
  _(float, toFloat) _(double, toDouble) _(int, toInt) _(int64_t, toLong) _(bool, toBool)               \
  _(bool, isFloatingPoint) _(bool, isBoolean)

// Parameter and name of the methods that return changed options.
#define ASSAY_OPTIONS_SETTERS(_)                                                                       \
  _(c10::Device, device) _(caffe2::TypeMeta, dtype) _(c10::ScalarType, dtype) _(c10::Layout, layout)   \
  _(bool, requires_grad) _(bool, pinned_memory) _(c10::MemoryFormat, memory_format)

#define ASSAY_SCALAR_SOURCES(_)                                                                        \
  _(uint8_t) _(int8_t) _(int16_t) _(int) _(long) _(long long) _(uint16_t) _(uint32_t) _(uint64_t)      \
  _(float) _(double) _(c10::Half) _(c10::BFloat16)

namespace at {
class TensorBase;
class DeprecatedTypeProperties;
}  // namespace at

namespace assay::runtime {

enum class Failure { error, index, value, type, not_implemented };

// Formats an error message without making the caller parse <sstream>.
class Message {
 public:
  Message();
  Message(const Message&) = delete;
  ~Message();
  // Defined for a fixed list of types, so that any other is a link error and not a silent conversion.
  template <class Part> void add(const Part& part);
  template <size_t N> void add(const char (&text)[N]) { add<const char*>(text); }
  [[noreturn]] void fail(Failure kind, const char* function, const char* file, uint32_t line) const;
  void warn(const char* function, const char* file, uint32_t line) const;

 private:
  std::ostringstream* stream_;
};

// Holds torch's guard of the same purpose.
class BelowAutograd {
 public:
  BelowAutograd();
  BelowAutograd(const BelowAutograd&) = delete;
  ~BelowAutograd();

 private:
  alignas(8) char guard_[32];
};

// torch versions declare const_data_ptr<T> differently, so its symbol cannot be named directly.
template <class T> const T* const_data(const at::TensorBase& tensor);
void make_leaf(const at::TensorBase& tensor, bool requires_grad);
at::DeprecatedTypeProperties& deprecated_type(const at::TensorBase& tensor);

}  // namespace assay::runtime

#endif
