// The AT_DISPATCH macros.
#ifndef ASSAY_DISPATCH_H
#define ASSAY_DISPATCH_H

#include <assay/values.h>

namespace assay::shim {

template <c10::ScalarType> struct Element;
#define ASSAY_ELEMENT(name, element) \
  template <> struct Element<c10::ScalarType::name> { using type = element; };
ASSAY_ELEMENT(Byte, uint8_t) ASSAY_ELEMENT(Char, int8_t) ASSAY_ELEMENT(Short, int16_t) ASSAY_ELEMENT(Int, int)
ASSAY_ELEMENT(Long, int64_t) ASSAY_ELEMENT(Float, float) ASSAY_ELEMENT(Double, double) ASSAY_ELEMENT(Bool, bool)
ASSAY_ELEMENT(Half, c10::Half) ASSAY_ELEMENT(BFloat16, c10::BFloat16)
#undef ASSAY_ELEMENT

}  // namespace assay::shim

#define AT_DISPATCH_SWITCH(TYPE, NAME, ...)                                                                   \
  [&] {                                                                                                       \
    constexpr const char* assay_name = NAME;                                                                  \
    const ::c10::ScalarType assay_type = TYPE;                                                                \
    switch (assay_type) {                                                                                     \
      __VA_ARGS__                                                                                             \
      default:                                                                                                \
        ::assay::shim::fail(::assay::runtime::Failure::not_implemented, __func__, __FILE__, __LINE__, "", '"', \
                             assay_name, "\" not implemented for '", ::c10::toString(assay_type), "'");       \
    }                                                                                                         \
  }()

#define AT_DISPATCH_CASE(TYPE, ...)                                                \
  case TYPE: {                                                                     \
    using scalar_t [[maybe_unused]] = typename ::assay::shim::Element<TYPE>::type; \
    return __VA_ARGS__();                                                          \
  }

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(::c10::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(::c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(::c10::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(::c10::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                                            \
  AT_DISPATCH_CASE(::c10::kByte, __VA_ARGS__) AT_DISPATCH_CASE(::c10::kChar, __VA_ARGS__) \
  AT_DISPATCH_CASE(::c10::kInt, __VA_ARGS__) AT_DISPATCH_CASE(::c10::kLong, __VA_ARGS__)  \
  AT_DISPATCH_CASE(::c10::kShort, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

#define ASSAY_DISPATCH_0(CASES, TYPE, NAME, ...) AT_DISPATCH_SWITCH(TYPE, NAME, CASES(__VA_ARGS__))
#define ASSAY_DISPATCH_1(CASES, A, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, CASES(__VA_ARGS__) AT_DISPATCH_CASE(A, __VA_ARGS__))
#define ASSAY_DISPATCH_2(CASES, A, B, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, CASES(__VA_ARGS__) AT_DISPATCH_CASE(A, __VA_ARGS__) AT_DISPATCH_CASE(B, __VA_ARGS__))
#define ASSAY_DISPATCH_3(CASES, A, B, C, TYPE, NAME, ...)                                                             \
  AT_DISPATCH_SWITCH(TYPE, NAME, CASES(__VA_ARGS__) AT_DISPATCH_CASE(A, __VA_ARGS__) AT_DISPATCH_CASE(B, __VA_ARGS__) \
                                     AT_DISPATCH_CASE(C, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) ASSAY_DISPATCH_0(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) ASSAY_DISPATCH_1(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) ASSAY_DISPATCH_2(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) ASSAY_DISPATCH_3(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(::c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) ASSAY_DISPATCH_0(AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) ASSAY_DISPATCH_0(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) ASSAY_DISPATCH_1(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) ASSAY_DISPATCH_0(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) ASSAY_DISPATCH_1(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) ASSAY_DISPATCH_2(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) ASSAY_DISPATCH_3(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)

#endif
