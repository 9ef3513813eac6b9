// Rewrites NaNs to the one encoding. `width` is a float's size in bytes, or 0 to rewrite nothing.
// OpenCL gets only integer arithmetic, so a device's float support does not matter.

FUNCTION uint canonical_half(uint bits) { return (bits & 0x7fffu) > 0x7c00u ? NAN_F16 : bits; }

// `left` counts the buffer's bytes from this word on: what lies past them is the guard.
FUNCTION uint canonical_word(uint bits, uint width, int left) {
    if (width == 4) return left >= 4 && bits << 1 > 0xff000000u ? NAN_F32 : bits;
    uint low = bits & 0xffffu, high = bits >> 16;
    return (left >= 2 ? canonical_half(low) : low) | (left >= 4 ? canonical_half(high) : high) << 16;
}

FUNCTION bool is_nan_f64(uint low, uint high) { return (high << 1 | (low != 0)) > 0xffe00000u; }

// Rewrites the 16 bytes at `place`, which are `was`, and returns them.
FUNCTION uint4 rewrite(GLOBAL uint4 *place, uint4 was, uint width, int left) {
    uint4 now = was;
    if (width == 8) {
        if (left >= 8 && is_nan_f64(was.x, was.y)) now.x = (uint)NAN_F64, now.y = NAN_F64 >> 32;
        if (left >= 16 && is_nan_f64(was.z, was.w)) now.z = (uint)NAN_F64, now.w = NAN_F64 >> 32;
    } else if (width != 0) {
        now = QUAD(canonical_word(was.x, width, left), canonical_word(was.y, width, left - 4),
                   canonical_word(was.z, width, left - 8), canonical_word(was.w, width, left - 12));
    }
    if (now.x != was.x || now.y != was.y || now.z != was.z || now.w != was.w) *place = now;
    return now;
}

// Whether 32 words may hold a NaN. It never misses one.
FUNCTION bool may_hold_nan(const uint *words, uint width) {
    uint seen = 0;
    if (width == 4) {
#ifdef __CUDACC_RTC__
        // These chips' floats carry NaNs, and their float unit is idle while they hash.
        float sum = 0;
#pragma unroll
        for (int i = 0; i < 32; i += 2) {
            sum = __fmaf_rn(AS_FLOAT(words[i]), AS_FLOAT(words[i + 1]), sum);
        }
        return sum != sum;
#else
#pragma unroll
        for (int i = 0; i < 32; i++) seen = max(seen, words[i] << 1);
        return seen > 0xff000000u;
#endif
    }
    if (width == 8) {
#pragma unroll
        for (int i = 1; i < 32; i += 2) seen = max(seen, words[i] << 1);
        return seen >= 0xffe00000u;
    }
    if (width == 2) {
#pragma unroll
        for (int i = 0; i < 32; i++) seen |= (words[i] & 0x7fff7fffu) + 0x03ff03ffu;
    }
    return (seen & 0x80008000u) != 0;
}
