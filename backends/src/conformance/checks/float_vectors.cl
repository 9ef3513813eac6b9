#define SAME(a, ...) all((a) == (__VA_ARGS__))

__constant float3 GREY = (float3)(1, 2, 5) / 8;

kernel void checks(global int *tally) {
    /* Zero, though no compiler can know it. */
    const float zero = tally[0];
    float4 a = (float4)(1, -2.5f, 3, 0.5) + zero, odd = (float4)(NAN, INFINITY, -0.0f, 1) * (1 + zero), rest;
    float3 x = (float3)(1, zero, 0), y = x.yxy;
    double2 wide = convert_double2(a.lo) / 3;
    float whole;
    int4 powers;

    CHECK(SAME(a * 2 + a.wzyx, (float4)(2.5f, -2, 3.5f, 2)) && SAME(1 / a.xw, (float2)(1, 2)) && (a * 0.1).x == 0.1f);
    CHECK(wide.x == 1.0 / 3 && sizeof(wide > 0) == 16 && SAME(wide > 0, (long2)(-1, 0)) && GREY.z == 0.625f);
    CHECK(SAME(isnan(odd), (int4)(-1, 0, 0, 0)) && SAME(signbit(odd).hi, (int2)(-1, 0)) && isnan(odd.x) == 1);
    CHECK(SAME(odd == odd, (int4)(0, -1, -1, -1)) && SAME(!odd, (int4)(0, 0, -1, 0)) && isless(a, 1).y == -1);
    CHECK(SAME(clamp(a, 0.0f, 1.0f), (float4)(1, 0, 1, 0.5f)) && SAME(fmin(odd, 2).lo, 2) && fabs(a).y == 2.5f);
    CHECK(SAME(mix(a, 2 * a, 0.5f), 1.5f * a) && SAME(step(1, a), (float4)(1, 0, 1, 0)) && sign(a).y == -1);
    CHECK(SAME(smoothstep(0, 1, a), (float4)(1, 0, 1, 0.5f)) && degrees(M_PI_F + zero) == 180 && radians(a * 180).x == M_PI_F);
    CHECK(exp(a).y == exp(a.y) && pow(a, 2).z == 9 && atan2(wide, wide.yx).y == atan2(wide.y, wide.x) && ldexp(a, 2).w == 2);
    CHECK(native_sin(a).z == sin(a.z) && half_recip(a).w == 2 && SAME(ilogb(a), (int4)(0, 1, 1, -1)));
    CHECK(dot(a, a) == 16.5f && dot(zero + 2, 3.0f) == 6 && SAME(cross(x, y), x.yyx) && cross(a, a.yxzw).w == 0);
    CHECK(length((float2)(3, 4 + zero)) == 5 && distance(x * 3, y * 4) == 5 && fast_length(x) == 1 && length(a.y) == 2.5f);
    CHECK(length(x * 0x3p120f + y * 0x4p120f) == 0x5p120f && length(x * 0x3p-149f + y * 0x4p-149f) == 0x5p-149f);
    CHECK(SAME(normalize(x * 1e30f), x) && SAME(normalize(x * 0), 0) && SAME(normalize(odd.yw), x.xy) && SAME(fast_normalize(y * 2), y));
    CHECK(SAME(convert_int4(a), (int4)(1, -2, 3, 0)) && SAME(convert_uchar4_sat_rte(odd * 254.5f), (uchar4)(0, 255, 0, 254)));
    CHECK(as_uint4(a).x == 0x3f800000 && as_uint4(x / x).w == 0 && as_float2(as_double(a.hi)).y == 0.5f);
    rest = fract(a, &odd);
    CHECK(SAME(rest, (float4)(0, 0.5f, 0, 0.5f)) && odd.y == -3 && fract(zero - 1e-30f, &whole) < 1);
    rest = modf(a, &odd);
    CHECK(rest.y == -0.5f && odd.y == -2 && modf(1 / zero, &whole) == 0 && whole == INFINITY);
    rest = frexp(a * (float4)(1, 1, 0, 0x1p-140f), &powers);
    CHECK(SAME(rest, (float4)(0.5f, -0.625f, 0, 0.5f)) && SAME(powers, (int4)(1, 2, 0, -140)));
    CHECK(sincos(a.z, &whole) == sin(a.z) && whole == cos(a.z));
}
