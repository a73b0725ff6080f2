// TORCH_CHECK and its relatives. Each has the statement form of the real one, so the same semicolons are needed.
#ifndef ASSAY_CHECKS_H
#define ASSAY_CHECKS_H

#include <assay/shared.h>

namespace assay::shim {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(runtime::Failure kind, const char* function, const char* file,
                                                 uint32_t line, const char* otherwise, const Parts&... parts) {
  runtime::Message message;
  if constexpr (sizeof...(parts) == 0) message.add(otherwise);
  (message.add(parts), ...);
  message.fail(kind, function, file, line);
}

template <class... Parts>
void warn(const char* function, const char* file, uint32_t line, const Parts&... parts) {
  runtime::Message message;
  (message.add(parts), ...);
  message.warn(function, file, line);
}

}  // namespace assay::shim

#define ASSAY_CHECK(kind, condition, ...)                                                                  \
  if (__builtin_expect(static_cast<bool>(!(condition)), 0)) {                                              \
    ::assay::shim::fail(::assay::runtime::Failure::kind, __func__, __FILE__, __LINE__,                     \
                         "Expected " #condition " to be true, but got false.  (Could this error message "  \
                         "be improved?  If so, please report an enhancement request to PyTorch.)",         \
                         ##__VA_ARGS__);                                                                   \
  }

#define TORCH_CHECK(condition, ...) ASSAY_CHECK(error, condition, ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(condition, ...) ASSAY_CHECK(index, condition, ##__VA_ARGS__)
#define TORCH_CHECK_VALUE(condition, ...) ASSAY_CHECK(value, condition, ##__VA_ARGS__)
#define TORCH_CHECK_TYPE(condition, ...) ASSAY_CHECK(type, condition, ##__VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(condition, ...) ASSAY_CHECK(not_implemented, condition, ##__VA_ARGS__)
#define TORCH_INTERNAL_ASSERT(condition, ...)                                                              \
  ASSAY_CHECK(error, condition, #condition " INTERNAL ASSERT FAILED at \"" __FILE__ "\":", __LINE__,       \
              ", please report a bug to PyTorch. ", ##__VA_ARGS__)
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) ASSAY_DEBUG_ASSERT(__VA_ARGS__)
#ifdef NDEBUG
#define ASSAY_DEBUG_ASSERT(...) while (false) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#else
#define ASSAY_DEBUG_ASSERT(...) TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#endif
#define TORCH_WARN(...) ::assay::shim::warn(__func__, __FILE__, __LINE__, __VA_ARGS__);

#define AT_ASSERT(...) do { TORCH_INTERNAL_ASSERT(__VA_ARGS__); } while (false)
#define AT_ASSERTM(condition, ...) do { TORCH_INTERNAL_ASSERT(condition, __VA_ARGS__); } while (false)
#define AT_ERROR(...) do { TORCH_CHECK(false, __VA_ARGS__); } while (false)

#endif
