// torch::tensor, for a number or a flat list of one type.
#ifndef ASSAY_TENSOR_OF_H
#define ASSAY_TENSOR_OF_H

#include <assay/aten.h>

namespace assay::shim {

template <class T> struct TypeOf;
#define ASSAY_TYPE_OF(element, name) \
  template <> struct TypeOf<element> { static constexpr c10::ScalarType value = c10::ScalarType::name; };
ASSAY_TYPE_OF(int, Int) ASSAY_TYPE_OF(int64_t, Long) ASSAY_TYPE_OF(float, Float) ASSAY_TYPE_OF(double, Double)
#undef ASSAY_TYPE_OF

// With `is_checked`, a number that the new type cannot hold is an error.
at::Tensor tensor_of(const void* values, c10::ScalarType type, c10::IntArrayRef sizes, c10::TensorOptions options,
                     bool is_checked);

}  // namespace assay::shim

namespace torch {

template <class T, c10::ScalarType Type = assay::shim::TypeOf<T>::value>
at::Tensor tensor(T value, const c10::TensorOptions& options = {}) {
  return assay::shim::tensor_of(&value, Type, {}, options, true);
}
template <class T>
at::Tensor tensor(std::initializer_list<T> values, const c10::TensorOptions& options = {}) {
  return assay::shim::tensor_of(values.begin(), assay::shim::TypeOf<T>::value, int64_t(values.size()), options, true);
}
template <class T>
at::Tensor tensor(c10::ArrayRef<T> values, const c10::TensorOptions& options = {}) {
  return assay::shim::tensor_of(values.data(), assay::shim::TypeOf<T>::value, int64_t(values.size()), options, false);
}
template <class T>
at::Tensor tensor(const assay::shim::Vector<T>& values, const c10::TensorOptions& options = {}) {
  return tensor(c10::ArrayRef<T>(values), options);
}

}  // namespace torch

#endif
