
// Sets `doubt` unless every pair of floats is plainly within the tolerance. The host then compares
// the buffers itself, so a needless doubt costs only time.
KERNEL void tercet_compare(GLOBAL uint *doubt, GLOBAL const uchar *first, GLOBAL const uchar *second,
                           ulong count, ulong rel, ulong absolute, uint ulp, uint width, uint groups) {
    ulong sign = (ulong)1 << (8 * width - 1);
    ulong infinity = width == 2 ? 0x7c00ul : width == 4 ? 0x7f800000ul : 0x7ff0000000000000ul;
    for (ulong at = (ulong)GROUP_ID * GROUP + ITEM; at < count; at += (ulong)groups * GROUP) {
#define LOAD(from)                                                                                 \
    (width == 2   ? (ulong)((GLOBAL const unsigned short *)from)[at]                               \
     : width == 4 ? (ulong)((GLOBAL const uint *)from)[at]                                         \
                  : ((GLOBAL const ulong *)from)[at])
        ulong a = LOAD(first), b = LOAD(second);
        if (a == b) continue;
        ulong larger = max(a & ~sign, b & ~sign), smaller = min(a & ~sign, b & ~sign);
        int close = ((a ^ b) & sign ? larger + smaller : larger - smaller) <= ulp;
        if (width == 4 && !close) {
            float gap = AS_FLOAT((uint)a) - AS_FLOAT((uint)b);
            float bound = AS_FLOAT((uint)absolute) + AS_FLOAT((uint)rel) * AS_FLOAT((uint)larger);
            // A device that flushes denormals sees no gap, which proves nothing.
            close = bound > 1e-30f && -bound < gap && gap < bound;
        }
#ifdef AS_DOUBLE
        if (width == 8 && !close) {
            double gap = AS_DOUBLE(a) - AS_DOUBLE(b);
            double bound = AS_DOUBLE(absolute) + AS_DOUBLE(rel) * AS_DOUBLE(larger);
            close = bound > 1e-300 && -bound < gap && gap < bound;
        }
#endif
        if (!close || larger >= infinity) *doubt = 1;
    }
}
