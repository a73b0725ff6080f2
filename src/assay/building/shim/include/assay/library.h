// TORCH_LIBRARY and its relatives. The shim runtime registers each function with the real dispatcher.
#ifndef ASSAY_LIBRARY_H
#define ASSAY_LIBRARY_H

#include <assay/aten.h>
#include <assay/dispatcher.h>

#include <string>
#include <tuple>
#include <vector>

namespace assay::shim {

// Left undefined for every other type, which sends the build to the real headers.
template <class T> struct Boxed;

#define ASSAY_BOXED(label, type)                                                              \
  template <> struct Boxed<type> {                                                            \
    static std::string name() { return label; }                                               \
    static type read(const c10::IValue& source) { type value{}; runtime::read(source, value); return value; } \
    static void push(runtime::Stack& stack, const type& value) { runtime::push(stack, value); } \
  };
ASSAY_BOXED("Tensor", at::Tensor) ASSAY_BOXED("int", int64_t) ASSAY_BOXED("float", double) ASSAY_BOXED("bool", bool)
ASSAY_BOXED("str", std::string) ASSAY_BOXED("int[]", std::vector<int64_t>) ASSAY_BOXED("Tensor[]", std::vector<at::Tensor>)
#undef ASSAY_BOXED

template <> struct Boxed<c10::IntArrayRef> : Boxed<std::vector<int64_t>> {};

template <class T>
struct Boxed<std::optional<T>> {
  static std::string name() { return Boxed<T>::name() + "?"; }
  static std::optional<T> read(const c10::IValue& source) {
    static_assert(!std::is_same_v<T, c10::IntArrayRef>, "it would outlive its elements");
    return runtime::is_none(source) ? std::optional<T>() : Boxed<T>::read(source);
  }
};

// As torch infers it: "(Tensor _0, int _1)".
template <class... T> std::string schema_of() {
  std::string text;
  [[maybe_unused]] int number = 0;
  ((text += (number ? ", " : "") + Boxed<std::decay_t<T>>::name() + " _" + std::to_string(number), ++number), ...);
  return "(" + text + ")";
}

template <class T>
struct Results {
  static std::string schema() { return schema_of<T>(); }
  static void push(runtime::Stack& stack, const T& value) { Boxed<T>::push(stack, value); }
};
template <> struct Results<void> { static std::string schema() { return "()"; } };
template <class... T>
struct Results<std::tuple<T...>> {
  static std::string schema() { return schema_of<T...>(); }
  static void push(runtime::Stack& stack, const std::tuple<T...>& values) {
    std::apply([&](const auto&... each) { (Boxed<std::decay_t<T>>::push(stack, each), ...); }, values);
  }
};

template <class Result, class... Arguments, size_t... Index>
void call_boxed(Result (*function)(Arguments...), runtime::Stack& stack, std::index_sequence<Index...>) {
  constexpr size_t count = sizeof...(Index);
  std::tuple<decltype(Boxed<std::decay_t<Arguments>>::read(runtime::peek(stack, 0)))...> values{
      Boxed<std::decay_t<Arguments>>::read(runtime::peek(stack, count - Index))...};
  runtime::drop(stack, count);
  if constexpr (std::is_void_v<Result>) function(std::get<Index>(values)...);
  else Results<std::decay_t<Result>>::push(stack, function(std::get<Index>(values)...));
}

template <class Result, class... Arguments>
runtime::Kernel kernel_for(Result (*function)(Arguments...)) {
  return {schema_of<Arguments...>() + " -> " + Results<std::decay_t<Result>>::schema(),
          reinterpret_cast<void (*)()>(function), [](void (*erased)(), runtime::Stack& stack) {
            call_boxed(reinterpret_cast<Result (*)(Arguments...)>(erased), stack, std::index_sequence_for<Arguments...>());
          }};
}

namespace keys {
#define ASSAY_KEY(name) constexpr const char* name = #name;
ASSAY_KEY(CPU) ASSAY_KEY(CUDA) ASSAY_KEY(Meta) ASSAY_KEY(CompositeExplicitAutograd) ASSAY_KEY(CompositeImplicitAutograd)
#undef ASSAY_KEY
}  // namespace keys

// It has another name than torch's class, whose methods it would otherwise replace.
class Library {
 public:
  Library(runtime::LibraryKind kind, const char* name, const char* key, void (*fill)(Library&), const char* file, uint32_t line)
      : real_(runtime::open_library(kind, name, key, file, line)) {
    fill(*this);
  }
  Library(const Library&) = delete;

  Library& def(const char* schema) { return runtime::define(real_, schema, nullptr), *this; }
  template <class Function> Library& def(const char* name_or_schema, Function function) {
    runtime::Kernel kernel = kernel_for(+function);
    return runtime::define(real_, name_or_schema, &kernel), *this;
  }
  template <class Function> Library& impl(const char* name, Function function) {
    return runtime::implement(real_, name, nullptr, kernel_for(+function)), *this;
  }
  template <class Function> Library& impl(const char* name, c10::DeviceType device, Function function) {
    return runtime::implement(real_, name, &device, kernel_for(+function)), *this;
  }

 private:
  void* real_;
};

}  // namespace assay::shim

namespace torch {
using Library = assay::shim::Library;
}

#define ASSAY_LIBRARY(kind, name, key, variable, number) ASSAY_NUMBERED_LIBRARY(kind, name, key, variable, number)
#define ASSAY_NUMBERED_LIBRARY(kind, name, key, variable, number)                                             \
  static void assay_fill_library_##number(::torch::Library&);                                                 \
  static ::torch::Library assay_library_##number(::assay::runtime::LibraryKind::kind, name, key,              \
                                                 assay_fill_library_##number, __FILE__, __LINE__);            \
  void assay_fill_library_##number(::torch::Library& variable)

#define TORCH_LIBRARY(name, variable) ASSAY_LIBRARY(definition, #name, nullptr, variable, __COUNTER__)
#define TORCH_LIBRARY_FRAGMENT(name, variable) ASSAY_LIBRARY(fragment, #name, nullptr, variable, __COUNTER__)
#define TORCH_LIBRARY_IMPL(name, key, variable) \
  ASSAY_LIBRARY(implementation, #name, ::assay::shim::keys::key, variable, __COUNTER__)
#define TORCH_FN(function) (function)

#endif
