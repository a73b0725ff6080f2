// What the shim runtime offers of torch's dispatcher. Both the shim headers and the real ones can follow this.
#ifndef ASSAY_DISPATCHER_H
#define ASSAY_DISPATCHER_H

#include <cstdint>
#include <string>
#include <vector>

namespace at {
class Tensor;
}
namespace c10 {
struct IValue;
enum class DeviceType : int8_t;
}  // namespace c10

namespace assay::runtime {

using Stack = std::vector<c10::IValue>;

enum class LibraryKind { definition, fragment, implementation };

struct Kernel {
  std::string signature;
  void (*function)();
  void (*call)(void (*function)(), Stack& stack);
};

void* open_library(LibraryKind kind, const char* name, const char* key, const char* file, uint32_t line);
void define(void* library, const char* name_or_schema, const Kernel* kernel);
void implement(void* library, const char* name, const c10::DeviceType* device, const Kernel& kernel);

// The top of the stack has a depth of 1.
const c10::IValue& peek(Stack& stack, size_t depth);
void drop(Stack& stack, size_t count);
bool is_none(const c10::IValue& source);

#define ASSAY_BOXED_TYPES(_) \
  _(at::Tensor) _(int64_t) _(double) _(bool) _(std::string) _(std::vector<int64_t>) _(std::vector<at::Tensor>)
#define ASSAY_TRANSFER(type) void read(const c10::IValue& source, type& value); void push(Stack& stack, const type& value);
ASSAY_BOXED_TYPES(ASSAY_TRANSFER)
#undef ASSAY_TRANSFER

}  // namespace assay::runtime

#endif
