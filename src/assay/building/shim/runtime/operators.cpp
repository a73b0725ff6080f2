// The Tensor methods that torch writes by hand, and the most common operators, compiled once.
#include <assay/tensor_of.h>
#include <assay/types.h>

// The operators' definitions, taken from the installed torch.
#include <assay_prebuilt.h>

at::Tensor assay::shim::make_leaf(at::Tensor tensor, bool requires_grad) {
  if (tensor.defined()) runtime::make_leaf(tensor, requires_grad);
  return tensor;
}

at::Tensor assay::shim::tensor_of(const void* values, c10::ScalarType type, c10::IntArrayRef sizes,
                                  c10::TensorOptions options, bool is_checked) {
  at::Tensor given = at::empty(sizes, type);
  std::memcpy(given.data_ptr(), values, given.nbytes());
  if (!options.dtype_opt()) options = options.dtype(c10::isFloatingType(type) ? at::empty({0}).scalar_type() : at::kLong);
  at::Tensor converted = given.to(options.dtype());
  for (int64_t index = 0; is_checked && index < given.numel(); ++index)
    converted.view({-1})[index].fill_(given.view({-1})[index].item());
  return make_leaf(converted.to(options.requires_grad(std::nullopt)), options.requires_grad());
}

namespace at {

Tensor& Tensor::operator=(const Tensor& other) & noexcept { return *this = Tensor(other); }
Tensor& Tensor::operator=(Tensor&& other) & noexcept {
  Tensor taken(std::move(other));
  std::swap(implementation_, taken.implementation_);
  return *this;
}
Tensor& Tensor::operator=(const Scalar& value) && { return fill_(value); }
Tensor& Tensor::operator=(const Tensor& other) && { return copy_(other); }
Tensor& Tensor::operator=(Tensor&& other) && { return copy_(other); }

Tensor Tensor::operator-() const { return neg(); }
Tensor Tensor::operator~() const { return bitwise_not(); }

#define UPDATE(symbol, method)                                                \
  Tensor& Tensor::operator symbol(const Tensor& other) { return method(other); } \
  Tensor& Tensor::operator symbol(const Scalar& other) { return method(other); }
UPDATE(+=, add_) UPDATE(-=, sub_) UPDATE(*=, mul_) UPDATE(/=, div_)

Tensor Tensor::operator[](int64_t index) const { return select(0, index); }
Tensor Tensor::operator[](const Scalar& index) const {
  TORCH_CHECK_INDEX(index.isIntegral(false), "Can only index tensors with integral scalars");
  return select(0, index.toLong());
}

Tensor Tensor::cpu() const { return to(options().device(kCPU)); }
Tensor Tensor::cuda() const { return to(options().device(kCUDA)); }
Tensor Tensor::toType(ScalarType type) const { return to(options().dtype(type)); }
Tensor Tensor::to(caffe2::TypeMeta type, bool non_blocking, bool copy) const {
  return to(typeMetaToScalarType(type), non_blocking, copy);
}
Tensor Tensor::to(Device device, caffe2::TypeMeta type, bool non_blocking, bool copy) const {
  return to(device, typeMetaToScalarType(type), non_blocking, copy);
}
Tensor Tensor::var(int dim) const { return var(IntArrayRef{dim}); }
Tensor Tensor::std(int dim) const { return std(IntArrayRef{dim}); }

#define FORWARD(symbol, method)                                                \
  Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.method(b); } \
  Tensor operator symbol(const Tensor& a, const Scalar& b) { return a.method(b); }
// With the number on the left, torch swaps the operands where it can, and fills a tensor where it cannot.
#define SWAPPING(symbol, method, mirrored) \
  FORWARD(symbol, method) Tensor operator symbol(const Scalar& a, const Tensor& b) { return b.mirrored(a); }
#define FILLING(symbol, method)                                      \
  FORWARD(symbol, method) Tensor operator symbol(const Scalar& a, const Tensor& b) { \
    return at::empty_like(b, MemoryFormat::Preserve).fill_(a).method##_(b);      \
  }
SWAPPING(+, add, add) SWAPPING(*, mul, mul) FILLING(-, sub) FILLING(/, div) FILLING(%, remainder)
SWAPPING(&, bitwise_and, bitwise_and) SWAPPING(|, bitwise_or, bitwise_or) SWAPPING(^, bitwise_xor, bitwise_xor)
SWAPPING(<, lt, gt) SWAPPING(<=, le, ge) SWAPPING(>, gt, lt) SWAPPING(>=, ge, le)
SWAPPING(==, eq, eq) SWAPPING(!=, ne, ne)

std::optional<Device> device_of(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor.device()) : std::nullopt;
}

}  // namespace at
