// Stands in for the C library's headers, which NVRTC lacks. NVRTC itself has the functions that
// device code may call. The 64-bit types are `long long`, as libcu++ has them under NVRTC.
#ifndef TERCET_C_LIBRARY
#define TERCET_C_LIBRARY

#define TERCET_INTEGERS(bits, T)                                                                   \
    typedef signed T int##bits##_t, int_least##bits##_t;                                           \
    typedef unsigned T uint##bits##_t, uint_least##bits##_t;                                       \
    namespace std {                                                                                \
    using ::int##bits##_t, ::int_least##bits##_t, ::uint##bits##_t, ::uint_least##bits##_t;        \
    }
TERCET_INTEGERS(8, char)
TERCET_INTEGERS(16, short)
TERCET_INTEGERS(32, int)
TERCET_INTEGERS(64, long long)
typedef long long intptr_t, intmax_t;
typedef unsigned long long uintptr_t, uintmax_t;

#define INT8_MAX 0x7f
#define INT16_MAX 0x7fff
#define INT32_MAX 0x7fffffff
#define INT64_MAX 0x7fffffffffffffffLL
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#define UINT8_MAX 0xff
#define UINT16_MAX 0xffff
#define UINT32_MAX 0xffffffffU
#define UINT64_MAX 0xffffffffffffffffULL
#define SIZE_MAX ULONG_MAX
#define INT32_C(n) n
#define INT64_C(n) n##LL
#define UINT32_C(n) n##U
#define UINT64_C(n) n##ULL

// libcu++ defines these too under NVRTC, and takes no harm from another spelling.
#define CHAR_BIT 8
#define SCHAR_MAX INT8_MAX
#define SCHAR_MIN INT8_MIN
#define UCHAR_MAX UINT8_MAX
#define SHRT_MAX INT16_MAX
#define SHRT_MIN INT16_MIN
#define USHRT_MAX UINT16_MAX
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define UINT_MAX UINT32_MAX
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 0xffffffffffffffffUL
#define LLONG_MAX INT64_MAX
#define LLONG_MIN INT64_MIN
#define ULLONG_MAX UINT64_MAX

#define FLT_MANT_DIG 24
#define FLT_EPSILON 0x1p-23f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_MANT_DIG 53
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

namespace std {
using ::intmax_t, ::intptr_t, ::ptrdiff_t, ::size_t, ::uintmax_t, ::uintptr_t;
using ::free, ::malloc, ::memcpy, ::memset, ::printf;
using ::abs, ::ceil, ::copysign, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::round, ::trunc;
using ::cbrt, ::erf, ::exp, ::exp2, ::expm1, ::hypot, ::log, ::log10, ::log1p, ::log2, ::pow, ::sqrt;
using ::acos, ::asin, ::atan, ::atan2, ::cos, ::cosh, ::sin, ::sinh, ::tan, ::tanh;
using ::isfinite, ::isinf, ::isnan, ::signbit;
} // namespace std
#endif
