// Registers a source file's functions with torch's dispatcher. It sees the real headers.
#include <ATen/core/dispatch/Dispatcher.h>
#include <assay/dispatcher.h>
#include <torch/library.h>

#include <cstring>

namespace assay::runtime {
namespace {

class BoxedKernel final : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(Kernel kernel) : kernel_(std::move(kernel)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    if (!is_checked_) {  // only now, since an operator may be implemented before it is defined
      auto difference = c10::findSchemaDifferences(torch::jit::parseSchema("_" + kernel_.signature), op.schema());
      TORCH_CHECK(!difference, "Inferred operator schema for a C++ kernel function doesn't match the expected function schema ",
                  op.schema(), ": ", *difference);
      is_checked_ = true;
    }
    kernel_.call(kernel_.function, *stack);
  }

 private:
  Kernel kernel_;
  std::atomic<bool> is_checked_{false};
};

torch::CppFunction function_for(const Kernel& kernel) {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(kernel));
}

}  // namespace

// It is never deleted, so its operators last as long as the process.
void* open_library(LibraryKind kind, const char* name, const char* key, const char* file, uint32_t line) {
  using torch::Library;
  constexpr Library::Kind kinds[] = {Library::DEF, Library::FRAGMENT, Library::IMPL};
  auto parsed = key ? std::optional(c10::parseDispatchKey(key)) : std::nullopt;
  return new Library(kinds[static_cast<int>(kind)], name, parsed, file, line);
}

void define(void* library, const char* name_or_schema, const Kernel* kernel) {
  auto& real = *static_cast<torch::Library*>(library);
  std::string schema = name_or_schema;
  if (kernel) real.def((schema + (std::strchr(name_or_schema, '(') ? "" : kernel->signature)).c_str(), function_for(*kernel));
  else real.def(torch::schema(name_or_schema));
}

void implement(void* library, const char* name, const c10::DeviceType* device, const Kernel& kernel) {
  auto& real = *static_cast<torch::Library*>(library);
  if (device) real.impl(name, *device, function_for(kernel));
  else real.impl(name, function_for(kernel));
}

const c10::IValue& peek(Stack& stack, size_t depth) { return *(stack.end() - depth); }
void drop(Stack& stack, size_t count) { stack.resize(stack.size() - count); }
bool is_none(const c10::IValue& source) { return source.isNone(); }

#define TRANSFER(type)                                                        \
  void read(const c10::IValue& source, type& value) { value = source.to<type>(); } \
  void push(Stack& stack, const type& value) { stack.emplace_back(value); }
ASSAY_BOXED_TYPES(TRANSFER)

}  // namespace assay::runtime
