// This part of the shim runtime sees torch's real headers. It exports the inline functions that the
// shim headers merely declare, and proves that both agree on every layout and value.
#include <ATen/core/CheckMemoryFormat.h>
#include <ATen/core/DeprecatedTypeProperties.h>
#include <ATen/core/DeprecatedTypePropertiesRegistry.h>
#include <ATen/core/Generator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Reduction.h>
#include <ATen/core/TensorBase.h>
#include <assay/shared.h>
#include <c10/core/Scalar.h>
#include <c10/util/OptionalArrayRef.h>

#include <cstring>
#include <sstream>

// Enough of it for the index types, whose whole header would double the time of this build.
class at::Tensor : public at::TensorBase {};
#include <assay_index_types.h>

using at::indexing::Slice;
using at::indexing::TensorIndex;
using at::TensorBase;
using namespace c10;

template <class T, size_t Size, size_t Alignment, bool InRegisters>
constexpr bool has_layout =
    sizeof(T) == Size && alignof(T) == Alignment &&
    (std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>) == InRegisters;

static_assert(has_layout<TensorBase, 8, 8, false>);
static_assert(has_layout<at::Generator, 8, 8, false>);
static_assert(has_layout<Scalar, 32, 16, false>);
static_assert(has_layout<SymInt, 8, 8, false>);
static_assert(has_layout<Slice, 24, 8, false>);
static_assert(has_layout<TensorIndex, 56, 8, false>);
static_assert(has_layout<IntArrayRef, 16, 8, true>);
static_assert(has_layout<OptionalArrayRef<int64_t>, 24, 8, true>);
static_assert(has_layout<TensorOptions, 8, 2, true>);
static_assert(has_layout<Device, 2, 1, true>);
static_assert(has_layout<caffe2::TypeMeta, 2, 2, true>);
static_assert(at::Reduction::None == 0 && at::Reduction::Mean == 1 && at::Reduction::Sum == 2);

#define SAME_VALUE(name, value) static_assert(sizeof(Enum) == 1 && static_cast<int>(Enum::name) == value);
namespace scalar_types { using Enum = ScalarType; ASSAY_SCALAR_TYPES(SAME_VALUE) }
namespace device_types { using Enum = DeviceType; ASSAY_DEVICE_TYPES(SAME_VALUE) }
namespace layouts { using Enum = Layout; ASSAY_LAYOUTS(SAME_VALUE) }
namespace memory_formats { using Enum = MemoryFormat; ASSAY_MEMORY_FORMATS(SAME_VALUE) }

#ifdef __clang__
#define NOTHING_INLINED [[clang::optnone]]
#else
#define NOTHING_INLINED [[gnu::optimize("O0")]]
#endif

// A symbol's name holds its parameter types but not its result, so the result is checked here.
#define EXPORT(result, ...) \
  static_assert(std::is_same_v<decltype(__VA_ARGS__), result>); \
  static_cast<void>(__VA_ARGS__);

// Never called. Nothing is inlined into it, so the compiler must emit each function that it names.
NOTHING_INLINED void assay_export(TensorBase& tensor, TensorOptions options, Scalar& scalar, caffe2::TypeMeta meta,
                                  Device device, std::ostream& out) {
  TensorBase fresh, copied(tensor), moved(std::move(tensor));
#define QUERY(result, name) EXPORT(result, tensor.name())
  ASSAY_TENSOR_QUERIES(QUERY)
#undef QUERY
  EXPORT(int64_t, tensor.size(0))
  EXPORT(int64_t, tensor.stride(0))
  EXPORT(bool, tensor.is_contiguous())
  EXPORT(bool, tensor.is_same(tensor))
  EXPORT(MemoryFormat, tensor.suggest_memory_format())
  EXPORT(TensorBase, tensor.contiguous())
  EXPORT(bool, assay::runtime::deprecated_type(tensor).is_cuda())
  EXPORT(ScalarType, assay::runtime::deprecated_type(tensor).scalarType())

  [[maybe_unused]] TensorOptions made[] = {TensorOptions(), kStrided, meta, kFloat, MemoryFormat::Preserve};
#define QUERY(result, name) EXPORT(result, options.name())
  ASSAY_OPTIONS_QUERIES(QUERY)
#undef QUERY
#define SETTER(type, name) EXPORT(TensorOptions, options.name(std::optional<type>()))
  ASSAY_OPTIONS_SETTERS(SETTER)
  EXPORT(TensorOptions, c10::dtype(meta))
  EXPORT(TensorOptions, c10::dtype(kFloat))
  EXPORT(TensorOptions, c10::layout(kStrided))
  EXPORT(TensorOptions, c10::device(Device(kCPU, 0)))
  EXPORT(TensorOptions, c10::requires_grad())
  EXPORT(std::optional<MemoryFormat>, impl::check_tensor_options_and_extract_memory_format(options, std::nullopt))

#define CONSTRUCT(type) Scalar(static_cast<type>(0)),
  Scalar scalars[] = {ASSAY_SCALAR_SOURCES(CONSTRUCT) Scalar(true), Scalar(), scalar};
#define QUERY(result, name) EXPORT(result, scalar.name())
  ASSAY_SCALAR_QUERIES(QUERY)
#undef QUERY
  EXPORT(bool, scalar.isIntegral(true))

  SymInt symbolic(int64_t{0}), copy(symbolic);
  EXPORT(SymIntArrayRef, fromIntArrayRefSlow({}))

  Slice slice;
  TensorIndex indices[] = {std::nullopt, at::indexing::Ellipsis, "...", symbolic, int64_t{0}, 0, true, slice, at::Tensor()};
  TensorIndex index(indices[0]);
  EXPORT(Slice&, slice = slice)
  EXPORT(TensorIndex&, index = indices[0])

  EXPORT(size_t, meta.itemsize())
  EXPORT(ScalarType, meta.toScalarType())
  EXPORT(ScalarType, typeMetaToScalarType(meta))
  EXPORT(std::optional<ScalarType>, optTypeMetaToScalarType(meta))
  EXPORT(bool, c10::operator==(meta, kFloat))
  EXPORT(bool, c10::operator==(kFloat, meta))
  EXPORT(bool, c10::operator!=(meta, kFloat))
  EXPORT(bool, c10::operator!=(kFloat, meta))
  EXPORT(const char*, toString(kFloat))
  EXPORT(size_t, elementSize(kFloat))
  EXPORT(bool, isFloatingType(kFloat))
  out << kFloat << meta << device << tensor.sizes();
}

namespace assay::runtime {

Message::Message() : stream_(new std::ostringstream) {}
Message::~Message() { delete stream_; }

template <class Part> void Message::add(const Part& part) { *stream_ << part; }

#define PRINTABLE(...) template void Message::add<__VA_ARGS__>(__VA_ARGS__ const&);
ASSAY_SCALAR_SOURCES(PRINTABLE)
PRINTABLE(unsigned long long) PRINTABLE(bool) PRINTABLE(char) PRINTABLE(const char*) PRINTABLE(char*)
PRINTABLE(std::string) PRINTABLE(void*) PRINTABLE(IntArrayRef) PRINTABLE(ScalarType) PRINTABLE(caffe2::TypeMeta)
PRINTABLE(Device) PRINTABLE(DeviceType) PRINTABLE(Layout) PRINTABLE(MemoryFormat) PRINTABLE(TensorOptions)

void Message::fail(Failure kind, const char* function, const char* file, uint32_t line) const {
  const SourceLocation place{function, file, line};
  switch (kind) {
    case Failure::index: throw IndexError(place, stream_->str());
    case Failure::value: throw ValueError(place, stream_->str());
    case Failure::type: throw TypeError(place, stream_->str());
    case Failure::not_implemented: throw NotImplementedError(place, stream_->str());
    default: throw Error(place, stream_->str());
  }
}

void Message::warn(const char* function, const char* file, uint32_t line) const {
  c10::warn(Warning(UserWarning(), {function, file, line}, stream_->str(), false));
}

using Guard = at::AutoDispatchBelowADInplaceOrView;
static_assert(sizeof(Guard) <= sizeof(BelowAutograd) && alignof(Guard) <= alignof(BelowAutograd));
BelowAutograd::BelowAutograd() { new (guard_) Guard; }
BelowAutograd::~BelowAutograd() { reinterpret_cast<Guard*>(guard_)->~Guard(); }

template <class T> const T* const_data(const TensorBase& tensor) { return tensor.const_data_ptr<T>(); }
#define READABLE(type) template const type* const_data<type>(const TensorBase&);
READABLE(bool) READABLE(uint8_t) READABLE(int8_t) READABLE(int16_t) READABLE(int) READABLE(int64_t)
READABLE(float) READABLE(double) READABLE(Half) READABLE(BFloat16)

void make_leaf(const TensorBase& tensor, bool requires_grad) {
  tensor.unsafeGetTensorImpl()->set_allow_tensor_metadata_change(true);
  tensor.unsafeGetTensorImpl()->set_autograd_meta(nullptr);
  if (requires_grad) tensor.set_requires_grad(true);
}

at::DeprecatedTypeProperties& deprecated_type(const TensorBase& tensor) {
  const Backend backend = dispatchKeyToBackend(legacyExtractDispatchKey(tensor.key_set()));
  return at::globalDeprecatedTypePropertiesRegistry().getDeprecatedTypeProperties(backend, tensor.scalar_type());
}

}  // namespace assay::runtime
