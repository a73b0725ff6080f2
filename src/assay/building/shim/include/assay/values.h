// torch's small value types, with the names and binary layout of the real ones.
// A function that is only declared here is torch's own code, which the shim runtime or libtorch exports.
#ifndef ASSAY_VALUES_H
#define ASSAY_VALUES_H

#include <assay/checks.h>
#include <assay/shared.h>
#include <torch/headeronly/macros/Macros.h>

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

// Parsing these templates is a large part of a build, so only code that uses them includes them.
namespace std {
template <class, class> class vector;
template <class...> class tuple;
template <class, size_t> struct array;
template <class, class> class basic_string_view;
}  // namespace std

namespace assay::shim {
template <class T> using Vector = std::vector<T, std::allocator<T>>;
using StringView = std::basic_string_view<char, std::char_traits<char>>;
}  // namespace assay::shim

namespace c10 {

using std::make_optional;
using std::nullopt;
using std::nullopt_t;
using std::optional;
using string_view = assay::shim::StringView;
struct Half;
struct BFloat16;

#define ASSAY_ENUMERATOR(name, value) name = value,
enum class ScalarType : int8_t { ASSAY_SCALAR_TYPES(ASSAY_ENUMERATOR) };
enum class DeviceType : int8_t { ASSAY_DEVICE_TYPES(ASSAY_ENUMERATOR) };
enum class Layout : int8_t { ASSAY_LAYOUTS(ASSAY_ENUMERATOR) };
enum class MemoryFormat : int8_t { ASSAY_MEMORY_FORMATS(ASSAY_ENUMERATOR) };
#undef ASSAY_ENUMERATOR

#define ASSAY_CONSTANT(name, value) constexpr ScalarType k##name = ScalarType::name;
ASSAY_SCALAR_TYPES(ASSAY_CONSTANT)
#undef ASSAY_CONSTANT
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA, kMeta = DeviceType::Meta;
constexpr Layout kStrided = Layout::Strided, kSparse = Layout::Sparse;

const char* toString(ScalarType type);
size_t elementSize(ScalarType type);
bool isFloatingType(ScalarType type);

using DeviceIndex = int8_t;

struct Device final {
  using Type = DeviceType;
  Device(DeviceType type, DeviceIndex index = -1);
  Device(const std::string& name);
  bool operator==(const Device& other) const noexcept { return type_ == other.type_ && index_ == other.index_; }
  bool operator!=(const Device& other) const noexcept { return !(*this == other); }
  DeviceType type() const noexcept { return type_; }
  DeviceIndex index() const noexcept { return index_; }
  bool has_index() const noexcept { return index_ != -1; }
  bool is_cpu() const noexcept { return type_ == kCPU; }
  bool is_cuda() const noexcept { return type_ == kCUDA; }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;
  using size_type = size_t;

  constexpr ArrayRef() : first_(nullptr), count_(0) {}
  constexpr ArrayRef(const T& only) : first_(&only), count_(1) {}
  constexpr ArrayRef(const T* first, size_t count) : first_(first), count_(count) {}
  constexpr ArrayRef(const T* first, const T* last) : first_(first), count_(last - first) {}
  template <class Container, class Pointer = decltype(std::declval<Container>().data()),
            class = std::enable_if_t<std::is_same_v<Pointer, T*> || std::is_same_v<Pointer, const T*>>>
  ArrayRef(const Container& items) : first_(items.data()), count_(items.size()) {}
  template <size_t N> constexpr ArrayRef(const T (&items)[N]) : first_(items), count_(N) {}
  constexpr ArrayRef(const std::initializer_list<T>& items) : ArrayRef(items.begin(), items.size()) {}

  // Assigning a temporary would dangle, and the real class forbids it too.
  template <class U> std::enable_if_t<std::is_same_v<U, T>, ArrayRef>& operator=(U&&) = delete;
  template <class U> std::enable_if_t<std::is_same_v<U, T>, ArrayRef>& operator=(std::initializer_list<U>) = delete;

  constexpr const T* begin() const { return first_; }
  constexpr const T* end() const { return first_ + count_; }
  constexpr const T* data() const { return first_; }
  constexpr size_t size() const { return count_; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr const T& operator[](size_t index) const { return first_[index]; }
  const T& at(size_t index) const {
    TORCH_CHECK(index < count_, "ArrayRef: invalid index Index = ", index, "; Length = ", count_);
    return first_[index];
  }
  const T& front() const {
    TORCH_CHECK(count_ > 0, "ArrayRef: attempted to access front() of empty list");
    return first_[0];
  }
  const T& back() const {
    TORCH_CHECK(count_ > 0, "ArrayRef: attempted to access back() of empty list");
    return first_[count_ - 1];
  }
  ArrayRef slice(size_t start, size_t count) const {
    TORCH_CHECK(start + count <= count_, "ArrayRef: invalid slice, N = ", start, "; M = ", count, "; size = ", count_);
    return ArrayRef(first_ + start, count);
  }
  ArrayRef slice(size_t start) const {
    TORCH_CHECK(start <= count_, "ArrayRef: invalid slice, N = ", start, "; size = ", count_);
    return ArrayRef(first_ + start, count_ - start);
  }
  bool equals(ArrayRef other) const {
    if (count_ != other.count_) return false;
    for (size_t index = 0; index < count_; ++index)
      if (!(first_[index] == other.first_[index])) return false;
    return true;
  }
  assay::shim::Vector<T> vec() const { return assay::shim::Vector<T>(begin(), end()); }

 private:
  const T* first_;
  size_t count_;
};

template <class T> bool operator==(ArrayRef<T> a, ArrayRef<T> b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, ArrayRef<T> b) { return !a.equals(b); }
template <class T> bool operator==(ArrayRef<T> a, const assay::shim::Vector<T>& b) { return a.equals(b); }
template <class T> bool operator!=(ArrayRef<T> a, const assay::shim::Vector<T>& b) { return !a.equals(b); }
template <class T> bool operator==(const assay::shim::Vector<T>& a, ArrayRef<T> b) { return b.equals(a); }
template <class T> bool operator!=(const assay::shim::Vector<T>& a, ArrayRef<T> b) { return !b.equals(a); }

template <class T>
class OptionalArrayRef final {
 public:
  constexpr OptionalArrayRef() noexcept = default;
  constexpr OptionalArrayRef(std::nullopt_t) noexcept {}
  constexpr OptionalArrayRef(const std::optional<ArrayRef<T>>& items) noexcept : items_(items) {}
  constexpr OptionalArrayRef(const T& only) noexcept : items_(ArrayRef<T>(only)) {}
  constexpr OptionalArrayRef(const std::initializer_list<T>& items) : items_(ArrayRef<T>(items)) {}
  template <class U = ArrayRef<T>,
            std::enable_if_t<!std::is_same_v<std::decay_t<U>, OptionalArrayRef> &&
                                 std::is_convertible_v<U&&, ArrayRef<T>> && !std::is_convertible_v<U&&, T>,
                             bool> = false>
  constexpr OptionalArrayRef(U&& items) : items_(std::forward<U>(items)) {}
  constexpr bool has_value() const noexcept { return items_.has_value(); }
  constexpr const ArrayRef<T>& operator*() const noexcept { return *items_; }

 private:
  std::optional<ArrayRef<T>> items_;
};

// Only the plain-array alternative of the real tagged union.
template <class T>
class IListRef {
 public:
  IListRef(const ArrayRef<T>& items) : items_(items) {}
  IListRef(const std::initializer_list<T>& items) : items_(items) {}
  template <class... Arguments, class = std::enable_if_t<std::is_constructible_v<ArrayRef<T>, Arguments...>>>
  IListRef(Arguments&&... arguments) : items_(std::forward<Arguments>(arguments)...) {}

 private:
  ArrayRef<T> items_;
  int tag_ = 0;
};

class SymInt {
 public:
  SymInt(int64_t value);
  SymInt(const SymInt& other);
  ~SymInt();

 private:
  int64_t value_;
};

using IntArrayRef = ArrayRef<int64_t>;
using OptionalIntArrayRef = OptionalArrayRef<int64_t>;
using SymIntArrayRef = ArrayRef<SymInt>;
SymIntArrayRef fromIntArrayRefSlow(IntArrayRef values);

#define ASSAY_QUERY(result, name) result name() const;

class Scalar {
 public:
  Scalar();
#define ASSAY_CONSTRUCTOR(type) Scalar(type value);
  ASSAY_SCALAR_SOURCES(ASSAY_CONSTRUCTOR)
#undef ASSAY_CONSTRUCTOR
  template <class T, typename std::enable_if_t<std::is_same_v<T, bool>, bool>* = nullptr> Scalar(T value);
  Scalar(const Scalar& other);
  Scalar& operator=(const Scalar&) = default;
  ~Scalar();
  ASSAY_SCALAR_QUERIES(ASSAY_QUERY)
  bool isIntegral(bool include_bool) const;
  template <class T> T to() const = delete;

 private:
  alignas(16) char bytes_[32];
};

template <> inline float Scalar::to<float>() const { return toFloat(); }
template <> inline double Scalar::to<double>() const { return toDouble(); }
template <> inline int Scalar::to<int>() const { return toInt(); }
template <> inline int64_t Scalar::to<int64_t>() const { return toLong(); }
template <> inline bool Scalar::to<bool>() const { return toBool(); }

}  // namespace c10

namespace caffe2 {

class TypeMeta final {
 public:
  size_t itemsize() const noexcept;
  ScalarType toScalarType();
  friend bool operator==(const TypeMeta& a, const TypeMeta& b) noexcept { return a.index_ == b.index_; }
  friend bool operator!=(const TypeMeta& a, const TypeMeta& b) noexcept { return a.index_ != b.index_; }

 private:
  TypeMeta();
  uint16_t index_;
};

std::ostream& operator<<(std::ostream& out, TypeMeta type);

}  // namespace caffe2

namespace c10 {

ScalarType typeMetaToScalarType(caffe2::TypeMeta type);
std::optional<ScalarType> optTypeMetaToScalarType(std::optional<caffe2::TypeMeta> type);
bool operator==(ScalarType a, caffe2::TypeMeta b);
bool operator==(caffe2::TypeMeta a, ScalarType b);
bool operator!=(ScalarType a, caffe2::TypeMeta b);
bool operator!=(caffe2::TypeMeta a, ScalarType b);

struct TensorOptions {
  TensorOptions();
  TensorOptions(Layout layout);
  TensorOptions(caffe2::TypeMeta type);
  TensorOptions(ScalarType type);
  TensorOptions(MemoryFormat format);
  template <class... Arguments, class = std::enable_if_t<std::is_constructible_v<Device, Arguments&&...>>>
  TensorOptions(Arguments&&... arguments)
      : TensorOptions(TensorOptions().device(std::forward<Arguments>(arguments)...)) {}

  ASSAY_OPTIONS_QUERIES(ASSAY_QUERY)
#define ASSAY_SETTER(type, name) [[nodiscard]] TensorOptions name(std::optional<type> value) const noexcept;
  ASSAY_OPTIONS_SETTERS(ASSAY_SETTER)
#undef ASSAY_SETTER
  template <class... Arguments> [[nodiscard]] TensorOptions device(Arguments&&... arguments) const noexcept {
    return device(std::optional<Device>(std::in_place, std::forward<Arguments>(arguments)...));
  }

 private:
  uint16_t bits_[4];
};

TensorOptions dtype(caffe2::TypeMeta type);
TensorOptions dtype(ScalarType type);
TensorOptions layout(Layout layout);
TensorOptions device(Device device);
TensorOptions requires_grad(bool requires_grad = true);

namespace impl {
std::optional<MemoryFormat> check_tensor_options_and_extract_memory_format(const TensorOptions& options,
                                                                           std::optional<MemoryFormat> format);
}

std::ostream& operator<<(std::ostream& out, ScalarType type);
std::ostream& operator<<(std::ostream& out, DeviceType type);
std::ostream& operator<<(std::ostream& out, const Device& device);
template <class T> std::ostream& operator<<(std::ostream& out, ArrayRef<T> items);

}  // namespace c10

// Unused here, but a candidate's own global of this name must clash as it does with the real headers.
namespace detail {}

#endif
