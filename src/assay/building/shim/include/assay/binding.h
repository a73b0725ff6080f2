// The part of pybind11 that kernels use: PYBIND11_MODULE, m.def, m.doc and py::arg.
// The shim runtime talks to Python, so a source file need not parse Python.h.
#ifndef ASSAY_BINDING_H
#define ASSAY_BINDING_H

#include <assay/aten.h>

struct _object;

namespace assay::runtime {

using Object = _object;

// Each `load` follows pybind11's rules for the type, and returns false when they refuse the object.
bool load(Object* source, long long& value);
bool load(Object* source, unsigned long long& value);
bool load(Object* source, double& value);
bool load(Object* source, bool& value);
bool load(Object* source, std::string& value);
bool load(Object* source, at::Tensor& value);
bool load(Object* source, c10::Scalar& value);
bool load(Object* source, c10::IntArrayRef& value, Object*& owner);
// A new tuple of the items, or null. Generators, sets and the like count only for a std::vector.
Object* items_of(Object* source, bool for_vector);

// Each `cast` returns a new reference, or throws.
Object* cast(long long value);
Object* cast(unsigned long long value);
Object* cast(double value);
Object* cast(bool value);
Object* cast(const std::string& value);
Object* cast(const at::Tensor& value);
Object* cast(const c10::Scalar& value);
Object* none();
bool is_none(Object* source);
Object* new_sequence(size_t length, bool as_list);
void set_item(Object* sequence, size_t index, Object* item);
Object* item(Object* tuple, size_t index);
size_t length(Object* tuple);
void release(Object* object);

struct Parameter {
  const char* type;
  const char* name;
  Object* default_value;
};

struct Function {
  const char* name;
  const char* doc;
  // Returns null when an argument does not convert.
  Object* (*call)(void* callable, Object* const* arguments);
  void* callable;
  bool with_torch_errors;
  size_t arity;
  Parameter* parameters;
};

void define(Object* module, const Function& function);
void set_doc(Object* module, const char* doc);
Object* create_module(const char* name, void (*fill)(Object* module));

}  // namespace assay::runtime

namespace assay::shim {

using runtime::Object;

struct Owned {
  Object* object = nullptr;
  Owned() = default;
  explicit Owned(Object* reference) : object(reference) {}
  Owned(const Owned&) = delete;
  ~Owned() { runtime::release(object); }
  Object* take() { return std::exchange(object, nullptr); }
};

// Left undefined for every other type, which sends the build to the real headers.
template <class T, class = void> struct Caster;

template <class T, class Carrier = T>
struct PlainCaster {
  T value{};
  bool load(Object* source) {
    if constexpr (std::is_same_v<T, Carrier>) {
      return runtime::load(source, value);
    } else {
      Carrier wide{};
      if (!runtime::load(source, wide)) return false;
      value = static_cast<T>(wide);
      return std::is_floating_point_v<T> || static_cast<Carrier>(value) == wide;
    }
  }
  static Object* cast(const Carrier& result) { return runtime::cast(result); }
};

#define ASSAY_CASTER(label, type, carrier) \
  template <> struct Caster<type> : PlainCaster<type, carrier> { static constexpr const char* name = label; };
#define ASSAY_INTEGER_CASTERS(type) \
  ASSAY_CASTER("int", signed type, long long) ASSAY_CASTER("int", unsigned type, unsigned long long)
ASSAY_INTEGER_CASTERS(char) ASSAY_INTEGER_CASTERS(short) ASSAY_INTEGER_CASTERS(int)
ASSAY_INTEGER_CASTERS(long) ASSAY_INTEGER_CASTERS(long long)
ASSAY_CASTER("float", float, double) ASSAY_CASTER("float", double, double) ASSAY_CASTER("bool", bool, bool)
ASSAY_CASTER("torch.Tensor", at::Tensor, at::Tensor) ASSAY_CASTER("Number", c10::Scalar, c10::Scalar)
#undef ASSAY_INTEGER_CASTERS
#undef ASSAY_CASTER

template <class T>
struct Caster<T, std::enable_if_t<std::is_same_v<T, std::string>>> : PlainCaster<T> {
  static constexpr const char* name = "str";
};

template <>
struct Caster<c10::IntArrayRef> {
  static constexpr const char* name = "Tuple[int, ...]";
  c10::IntArrayRef value;
  Owned owner;
  bool load(Object* source) { return runtime::load(source, value, owner.object); }
};

// An array view inside a container would outlive the caster that owns its elements.
template <class T> using Inner = Caster<std::enable_if_t<!std::is_same_v<T, c10::IntArrayRef>, T>>;

template <class T> bool load_into(T& value, Object* source) {
  Inner<T> caster;
  if (!caster.load(source)) return false;
  value = std::move(caster.value);
  return true;
}

template <class T>
struct Caster<std::optional<T>> {
  static constexpr const char* name = "Optional";
  std::optional<T> value;
  bool load(Object* source) { return runtime::is_none(source) || load_into(value.emplace(), source); }
  static Object* cast(const std::optional<T>& result) { return result ? Inner<T>::cast(*result) : runtime::none(); }
};

template <class T>
struct Caster<Vector<T>> {
  static constexpr const char* name = "Sequence";
  Vector<T> value;
  bool load(Object* source) {
    Owned items(runtime::items_of(source, true));
    if (!items.object) return false;
    for (size_t index = 0; index < runtime::length(items.object); ++index) {
      T element{};
      if (!load_into(element, runtime::item(items.object, index))) return false;
      value.push_back(std::move(element));
    }
    return true;
  }
  static Object* cast(const Vector<T>& result) {
    Owned list(runtime::new_sequence(result.size(), true));
    for (size_t index = 0; index < result.size(); ++index)
      runtime::set_item(list.object, index, Inner<T>::cast(result[index]));
    return list.take();
  }
};

template <class Tuple, class Indices, class... Elements> struct TupleCaster;

template <class Tuple, size_t... Index, class... Elements>
struct TupleCaster<Tuple, std::index_sequence<Index...>, Elements...> {
  static constexpr const char* name = "tuple";
  Tuple value;
  bool load(Object* source) {
    using std::get;
    Owned items(runtime::items_of(source, false));
    return items.object && runtime::length(items.object) == sizeof...(Index) &&
           (load_into(get<Index>(value), runtime::item(items.object, Index)) && ...);
  }
  static Object* cast(const Tuple& result) {
    using std::get;
    Owned tuple(runtime::new_sequence(sizeof...(Index), false));
    (runtime::set_item(tuple.object, Index, Inner<Elements>::cast(get<Index>(result))), ...);
    return tuple.take();
  }
};

template <class... T>
struct Caster<std::tuple<T...>> : TupleCaster<std::tuple<T...>, std::index_sequence_for<T...>, T...> {};
template <class A, class B>
struct Caster<std::pair<A, B>> : TupleCaster<std::pair<A, B>, std::index_sequence<0, 1>, A, B> {};

template <size_t Index, class Argument>
struct Slot {
  Caster<std::decay_t<Argument>> caster;
  Argument&& get() { return static_cast<Argument&&>(caster.value); }
};

template <class Indices, class Result, class... Arguments> struct Call;

template <size_t... Index, class Result, class... Arguments>
struct Call<std::index_sequence<Index...>, Result, Arguments...> : Slot<Index, Arguments>... {
  static constexpr size_t arity = sizeof...(Index);

  static void describe([[maybe_unused]] runtime::Parameter* parameters) {
    ((parameters[Index].type = Caster<std::decay_t<Arguments>>::name), ...);
  }
  template <class Callable> static Object* run(void* callable, [[maybe_unused]] Object* const* arguments) {
    [[maybe_unused]] Call call;
    if (!(static_cast<Slot<Index, Arguments>&>(call).caster.load(arguments[Index]) && ...)) return nullptr;
    Callable& function = *static_cast<Callable*>(callable);
    if constexpr (std::is_void_v<Result>) {
      function(static_cast<Slot<Index, Arguments>&>(call).get()...);
      return runtime::none();
    } else {
      return Caster<std::decay_t<Result>>::cast(function(static_cast<Slot<Index, Arguments>&>(call).get()...));
    }
  }
};

template <class Callable> struct Signature : Signature<decltype(&Callable::operator())> {};
template <class Result, class... Arguments>
struct Signature<Result (*)(Arguments...)> {
  using Invoker = Call<std::index_sequence_for<Arguments...>, Result, Arguments...>;
};
template <class Lambda, class Result, class... Arguments>
struct Signature<Result (Lambda::*)(Arguments...) const> : Signature<Result (*)(Arguments...)> {};

template <class Callable> struct WithTorchErrors { Callable callable; };

struct ArgumentWithDefault {
  const char* name;
  Object* value;
};

struct Doc {
  Object* module;
  void operator=(const char* text) { runtime::set_doc(module, text); }
};

}  // namespace assay::shim

namespace pybind11 {

struct arg {
  constexpr explicit arg(const char* keyword) : name(keyword) {}
  template <class T> assay::shim::ArgumentWithDefault operator=(const T& value) const {
    if constexpr (std::is_same_v<T, std::nullopt_t>) return {name, assay::runtime::none()};
    else return {name, assay::shim::Caster<T>::cast(value)};
  }
  const char* name;
};

class module_ {
 public:
  explicit module_(assay::runtime::Object* module) : module_object_(module) {}
  assay::shim::Doc doc() { return {module_object_}; }

  template <class Callable, class... Extras>
  module_& def(const char* name, Callable callable, const Extras&... extras) {
    return add(name, callable, false, extras...);
  }
  template <class Callable, class... Extras>
  module_& def(const char* name, assay::shim::WithTorchErrors<Callable> wrapped, const Extras&... extras) {
    return add(name, wrapped.callable, true, extras...);
  }

 private:
  using Function = assay::runtime::Function;
  using Parameter = assay::runtime::Parameter;

  template <class Callable, class... Extras>
  module_& add(const char* name, const Callable& callable, bool with_torch_errors, const Extras&... extras) {
    using Invoker = typename assay::shim::Signature<Callable>::Invoker;
    constexpr size_t named = (size_t{0} + ... + size_t{std::is_class_v<Extras>});
    static_assert(named == 0 || named == Invoker::arity, "name every argument or none");
    Parameter* next = new Parameter[Invoker::arity + 1]{};
    Invoker::describe(next);
    Function function{name, "", Invoker::template run<Callable>, new Callable(callable), with_torch_errors,
                      Invoker::arity, next};
    (annotate(function, next, extras), ...);
    assay::runtime::define(module_object_, function);
    return *this;
  }
  static void annotate(Function& function, Parameter*&, const char* doc) { function.doc = doc; }
  static void annotate(Function&, Parameter*& next, const arg& argument) { next++->name = argument.name; }
  static void annotate(Function&, Parameter*& next, const assay::shim::ArgumentWithDefault& argument) {
    next->name = argument.name;
    next++->default_value = argument.value;
  }

  assay::runtime::Object* module_object_;
};

using module = module_;

}  // namespace pybind11

namespace py = pybind11;

namespace torch {
template <class Callable> assay::shim::WithTorchErrors<Callable> wrap_pybind_function(Callable callable) {
  return {callable};
}
}  // namespace torch

#define PYBIND11_MODULE(name, variable) ASSAY_MODULE(name, variable)
#define ASSAY_MODULE(name, variable)                                                    \
  static void assay_fill_##name(::pybind11::module_&);                                  \
  extern "C" __attribute__((visibility("default"))) _object* PyInit_##name() {          \
    return ::assay::runtime::create_module(#name, [](_object* object) {                  \
      ::pybind11::module_ filled(object);                                               \
      assay_fill_##name(filled);                                                        \
    });                                                                                 \
  }                                                                                     \
  void assay_fill_##name(::pybind11::module_& variable)

#endif
