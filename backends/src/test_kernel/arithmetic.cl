// Chains of arithmetic, in which one wrong step changes the result. arithmetic.rs has the same.
// This builds as portable code, as OpenCL C and under NVRTC. `PARTS` is 1 for integers alone, 2
// with f32, and 3 with f64 too.

FUNCTION uint integers(uint x, uint steps) {
    ulong wide = x;
    for (uint nth = 1; nth <= steps; nth++) {
        wide = wide * 6364136223846793005UL + x;
        x = rotate(x ^ (uint)(wide >> 29), nth) + mul_hi(x, 2654435769u) + popcount(x);
        x ^= x / ((uint)(wide >> 48) + 1) + x % 251;
    }
    return x;
}

// `tiny` is a denormal.
#define FLOATS(name, real, bits, tiny)                                                             \
    FUNCTION uint name(uint x, uint steps) {                                                       \
        real a = (real)(int)((x >> 12) + 1), b = (real)(int)((x & 4095) + 1) / (real)7;            \
        uint all = bits(tiny * b);                                                                 \
        for (uint nth = 0; nth < steps; nth++) {                                                   \
            a = sqrt(a * b + a / b);                                                               \
            b = fma(a, (real)0.375f, b) - floor(b);                                                \
            all = all * 31 + bits(a) + bits(b);                                                    \
        }                                                                                          \
        return all + (uint)(int)(a * (real)256) + as_uint((float)b);                               \
    }

#if PARTS > 1
FLOATS(floats, float, as_uint, as_float(x >> 12))
#endif

#if PARTS > 2
FUNCTION uint folded(double x) { return (uint)as_ulong(x) ^ (uint)(as_ulong(x) >> 32); }
FLOATS(doubles, double, folded, as_double((ulong)(x >> 12)))
#endif
