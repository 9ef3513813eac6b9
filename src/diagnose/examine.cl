// The kernel of `tercet diagnose`. `answer` in answers.rs says what it must give.

#ifdef WIDE
typedef double real;
uint bits(real x) { return (uint)as_ulong(x) ^ (uint)(as_ulong(x) >> 32); }
#else
typedef float real;
uint bits(real x) { return as_uint(x); }
#endif

uint integers(uint x) {
    ulong wide = x;
    for (uint turn = 1; turn <= 16; turn++) {
        wide = wide * 6364136223846793005UL + x;
        x = rotate(x ^ (uint)(wide >> 29), turn) + mul_hi(x, 2654435769u) + popcount(x);
        x ^= x / (turn + 2) + x % 251;
    }
    return x;
}

uint floats(uint x) {
    real a = (real)((x >> 12) + 1);
    real b = (real)((x & 4095) + 1) / (real)7;
    uint all = 0;
    for (uint turn = 0; turn < 16; turn++) {
        a = sqrt(a * b + a / b);
        b = fma(a, (real)0.375, b) - floor(b);
        all = all * 31 + bits(a) + bits(b);
    }
    return all;
}

__kernel void examine(uint task, __global const uint *given, __global uint *found) {
    size_t i = get_global_id(0);
    if (task == 0) found[i] = given[0] ^ ((uint)i * given[1]);
    if (task == 1) found[i] = integers(given[i]);
    if (task == 2) found[i] = floats(given[i]);
    if (task == 3) found[i] ^= given[i];
}
