// The shim for <torch/types.h>.
#ifndef ASSAY_TYPES_H
#define ASSAY_TYPES_H

#include <assay/aten.h>

namespace torch {

using namespace at;
using std::nullopt;
using std::optional;
using Dtype = at::ScalarType;

constexpr Dtype kUInt8 = at::kByte, kInt8 = at::kChar, kInt16 = at::kShort, kInt32 = at::kInt, kInt64 = at::kLong;
constexpr Dtype kFloat16 = at::kHalf, kFloat32 = at::kFloat, kFloat64 = at::kDouble;
constexpr Dtype kU8 = kUInt8, kI8 = kInt8, kI16 = kInt16, kI32 = kInt32, kI64 = kInt64;
constexpr Dtype kF16 = kFloat16, kF32 = kFloat32, kF64 = kFloat64;

}  // namespace torch

#include <assay_unit_factories.h>

#ifdef ASSAY_WITH_TENSOR_OF
#include <assay/tensor_of.h>
#endif

#ifdef ASSAY_WITH_LIBRARY
#include <assay/library.h>
#endif

#endif
