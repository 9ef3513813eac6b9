/* Makes pairs of arguments. `real` is float or double, and USES_Y says whether the second counts. */

#define IS_FLOAT (sizeof(real) == 4)

ulong scrambled(ulong bits) {
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15ul;
    return bits;
}

real any_bits(ulong bits) { return IS_FLOAT ? as_float((uint)bits) : as_double(bits); }

/* From -1 to 1. */
real fraction(ulong bits) { return as_long(bits) * 0x1p-63; }

real first_argument(uint at) {
    ulong bits = scrambled(at), more = scrambled(~bits);
    /* An odd factor puts every float in a different place, so that a part of the run is a fair
       sample and the whole of it leaves none out. */
    if (IS_FLOAT && !USES_Y) return as_float(at * 0x9e3779b1u);
    /* Few bit patterns are of everyday size, or near 1, where a logarithm's error counts the most. */
    switch (at & 3) {
    case 0: return any_bits(bits);
    case 1: return 1.25f + 0.75f * fraction(bits);
    case 2: return ldexp(fraction(bits), (int)(more >> 60) - 4);
    default: return copysign(1 + ldexp(fraction(bits), -(int)(more >> 59)), fraction(more << 8));
    }
}

real second_argument(uint at, real x) {
    ulong bits = scrambled(at + 0x100000000ul);
    /* Exponents that spread a power's results from underflow to overflow. */
    real spread = fraction(bits) * (IS_FLOAT ? 160 : 1100) / log2(fabs(x));
    switch (at >> 2 & 7) {
    case 0: return any_bits(bits);
    case 1: return 4 * fraction(bits) * x;
    case 2: return ldexp(fraction(bits), (int)(bits & 15));
    case 3: case 4: return rint(spread);
    default: return spread;
    }
}

__kernel void arguments(uint start, __global real* pairs) {
    uint i = get_global_id(0);
    pairs[2 * i] = first_argument(start + i);
    pairs[2 * i + 1] = USES_Y ? second_argument(start + i, pairs[2 * i]) : 0;
}
