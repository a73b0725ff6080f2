// The shim for <ATen/ATen.h>. The assay_unit_*.h files are written for each source file: they hold
// the standard headers that it needs, and the operators that it names, as the installed torch declares them.
#ifndef ASSAY_ATEN_H
#define ASSAY_ATEN_H

#include <assay_unit_prelude.h>

#include <assay/dispatch.h>
#include <assay/values.h>

#ifdef ASSAY_WITH_ACCESSORS
#include <ATen/core/TensorAccessor.h>
#endif

namespace at {

class Tensor;
using TensorList = ArrayRef<Tensor>;
using ITensorListRef = IListRef<Tensor>;
using OptionalSymIntArrayRef = OptionalArrayRef<SymInt>;
namespace Reduction {
enum Reduction { None, Mean, Sum, END };
}
namespace indexing {
struct TensorIndex;
}

// No value of these two can be made. They keep the operators' overload sets whole.
struct Dimname {
 private:
  Dimname();
  uint32_t words_[2];
};
using DimnameList = ArrayRef<Dimname>;

struct Generator {
  Generator(const Generator&) {}
  ~Generator() {}

 private:
  void* implementation_;
};

class DeprecatedTypeProperties {
 public:
  DeprecatedTypeProperties(const DeprecatedTypeProperties&) = delete;
  bool is_cuda() const;
  ScalarType scalarType() const;
};

class TensorBase {
 public:
  TensorBase();
  TensorBase(const TensorBase& other);
  TensorBase(TensorBase&& other) noexcept;
  ~TensorBase() noexcept;

  ASSAY_TENSOR_QUERIES(ASSAY_QUERY)
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  bool is_same(const TensorBase& other) const noexcept;
  MemoryFormat suggest_memory_format(bool exact_match = false) const;
  TensorBase contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;

  template <class T> T* data_ptr() const;
  template <class T> T* mutable_data_ptr() const;
  template <class T> const T* const_data_ptr() const {
    return assay::runtime::const_data<std::remove_const_t<T>>(*this);
  }

#ifdef ASSAY_WITH_ACCESSORS
  template <class T, size_t N> TensorAccessor<T, N> accessor() const& {
    T* first = first_of<T, N>();
    return TensorAccessor<T, N>(first, sizes().data(), strides().data());
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor64<T, N, Traits> packed_accessor64() const& {
    T* first = first_of<T, N>();
    return PackedTensorAccessor64<T, N, Traits>(first, sizes().data(), strides().data());
  }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor32<T, N, Traits> packed_accessor32() const& {
    TORCH_CHECK(numel() <= INT32_MAX,
                "numel needs to be smaller than int32_t max; otherwise, please use packed_accessor64");
    T* first = first_of<T, N>();
    return PackedTensorAccessor32<T, N, Traits>(first, sizes().data(), strides().data());
  }
  template <class T, size_t N> void accessor() && = delete;
  template <class T, size_t N, template <class> class = DefaultPtrTraits> void packed_accessor64() && = delete;
  template <class T, size_t N, template <class> class = DefaultPtrTraits> void packed_accessor32() && = delete;

 private:
  template <class T, size_t N> T* first_of() const {
    static_assert(N > 0, "a scalar has no accessor");
    TORCH_CHECK(dim() == N, "TensorAccessor expected ", N, " dims but tensor has ", dim());
    if constexpr (std::is_const_v<T>) return const_data_ptr<T>();
    else return mutable_data_ptr<T>();
  }
#endif

 protected:
  void* implementation_;
};

class Tensor : public TensorBase {
 public:
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  Tensor(TensorBase&& base) : TensorBase(std::move(base)) {}

  Tensor& operator=(const Tensor& other) & noexcept;
  Tensor& operator=(Tensor&& other) & noexcept;
  // Assigning to a temporary, as in `x[0] = y`, writes the elements.
  Tensor& operator=(const Scalar& value) &&;
  Tensor& operator=(const Tensor& other) &&;
  Tensor& operator=(Tensor&& other) &&;

  Tensor operator-() const;
  Tensor operator~() const;
#define ASSAY_UPDATE(symbol)                  \
  Tensor& operator symbol(const Tensor& other); \
  Tensor& operator symbol(const Scalar& other);
  ASSAY_UPDATE(+=) ASSAY_UPDATE(-=) ASSAY_UPDATE(*=) ASSAY_UPDATE(/=)
#undef ASSAY_UPDATE
  Tensor operator[](int64_t index) const;
  Tensor operator[](const Scalar& index) const;
  Tensor operator[](const Tensor& index) const = delete;
#define ASSAY_INDEXED(Indices)                                \
  Tensor index(Indices indices) const;                        \
  Tensor& index_put_(Indices indices, const Tensor& values); \
  Tensor& index_put_(Indices indices, const Scalar& value);
  ASSAY_INDEXED(ArrayRef<indexing::TensorIndex>) ASSAY_INDEXED(std::initializer_list<indexing::TensorIndex>)
#undef ASSAY_INDEXED

  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const { return TensorBase::contiguous(format); }
  DeprecatedTypeProperties& type() const { return assay::runtime::deprecated_type(*this); }
  Tensor cpu() const;
  Tensor cuda() const;
  Tensor toType(ScalarType type) const;
  Tensor to(caffe2::TypeMeta type, bool non_blocking = false, bool copy = false) const;
  Tensor to(Device device, caffe2::TypeMeta type, bool non_blocking = false, bool copy = false) const;
  Tensor var(int dim) const;
  Tensor std(int dim) const;
  template <class T> T item() const;
  template <class T> T* data() const { return data_ptr<T>(); }

#include <assay_unit_methods.h>
};

#define ASSAY_BINARY(symbol)                                \
  Tensor operator symbol(const Tensor& a, const Tensor& b); \
  Tensor operator symbol(const Tensor& a, const Scalar& b); \
  Tensor operator symbol(const Scalar& a, const Tensor& b);
ASSAY_BINARY(+) ASSAY_BINARY(-) ASSAY_BINARY(*) ASSAY_BINARY(/) ASSAY_BINARY(%) ASSAY_BINARY(&) ASSAY_BINARY(|)
ASSAY_BINARY(^) ASSAY_BINARY(<) ASSAY_BINARY(<=) ASSAY_BINARY(>) ASSAY_BINARY(>=) ASSAY_BINARY(==) ASSAY_BINARY(!=)
#undef ASSAY_BINARY

std::optional<Device> device_of(const Tensor& tensor);

}  // namespace at

namespace assay::shim {
at::Tensor make_leaf(at::Tensor tensor, bool requires_grad);
}

#ifdef ASSAY_WITH_INDEXING
#include <assay/indexing.h>
#endif

#include <assay_unit_functions.h>

#endif
