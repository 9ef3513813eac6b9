/* CALL is the function under test, with the arguments x and y. Built as a portable kernel this
   computes it, and as OpenCL it judges the results by the driver's own library for doubles. */

uint scrambled(uint bits) {
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 15) * 0x9e3779b1u;
    return bits;
}

/* An odd factor puts every float in a different place, so that a part of the run is a fair sample
   and the whole of it leaves none out. */
float first_argument(uint at) {
    uint bits = at * 0x9e3779b1u;
    /* Half of pow's bases are from 1/2 to 2, where the logarithm's own error counts the most. */
    return as_float(IS_POW && at & 1 ? 0x3f000000 + (bits >> 8) : bits);
}

/* Mostly exponents that spread the results over all floats; whole ones; and any bits at all. */
float second_argument(uint at, float x) {
    uint bits = scrambled(at), kind = at >> 1 & 7;
    /* Devices differ in the bits that `fabs` gives a NaN. */
    float rough_log2 = ((isnan(x) ? INT_MAX : as_int(fabs(x))) - as_int(1.0f)) * 0x1p-23f;
    float spread = as_int(bits) * 0x1p-31f * 160 / rough_log2;
    return kind == 0 ? as_float(bits) : kind < 3 ? rint(spread) : spread;
}

#ifdef TERCET_PORTABLE

__kernel void sweep(uint start, __global uint* results) {
    int i = get_global_id(0);
    float x = first_argument(start + i), y = second_argument(start + i, x), result = CALL;
    results[i] = isnan(result) ? 0x7fc00000 : as_uint(result);
}

#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

/* As `ulp_error` in maths.rs. */
double ulp_error(double found, double truth) {
    if (isnan(found) || isnan(truth)) return isnan(found) == isnan(truth) ? 0 : INFINITY;
    if (signbit(found) != signbit(truth)) return INFINITY;
    double size = fmin(fabs(truth), 0x1p128);
    return ldexp(fabs(fmin(fabs(found), 0x1p128) - size), 23 - clamp(ilogb(size), -126, 127));
}

/* Each work-item keeps the largest error that it has seen, and the arguments that gave it. */
__kernel void sweep(uint start, __global const uint* results, uint count, __global float* worst) {
    worst += 3 * get_global_id(0);
    for (uint i = get_global_id(0); i < count; i += get_global_size(0)) {
        double x = first_argument(start + i), y = second_argument(start + i, x);
        float error = ulp_error(as_float(results[i]), CALL);
        if (!(error <= worst[0])) worst[0] = error, worst[1] = x, worst[2] = y;
    }
}

#endif
