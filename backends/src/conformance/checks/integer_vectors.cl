#define SAME(a, ...) all((a) == (__VA_ARGS__))

typedef struct { char tag; int3 at[3]; } Box;
__constant int4 STEPS[] = { (int4)(1, 2, (int2)(3, 4)), {5, 6}, (int4)(7) * 2 };
__constant short2 SWAPPED = ((short4)(1, 2, 3, 4)).wx;

int4 twice(int4 v) { return v + v; }
int next(int *counter) { return ++*counter; }

kernel void checks(global int *tally) {
    /* Zero, though no compiler can know it. */
    const int zero = tally[0];
    int4 a = (int4)(1, 2, 3, 4) + zero, b = 5, unset, *p = &b + zero;
    uchar4 bytes = (uchar4)(250, 1, 128, zero);
    int16 wide = (int16)(a, a.wzyx, (int8)(b, (int3)(9), 10));
    int row[8] = {0, 1, 2, 3, 4, 5, 6, 7}, calls = 0;
    int3 three = a.xyz;
    Box box = {'b', {{1, 2, 3}}};

    CHECK(a.x == 1 && a.s3 == 4 && a.g == 2 && a[zero + 2] == 3 && p->w == 5 && SAME(unset, 0));
    CHECK(SAME(a.lo, (int2)(1, 2)) && SAME(a.odd, (int2)(2, 4)) && a.hi.even == 3 && three.hi.x == 3);
    CHECK(wide.s4 == 4 && wide.sF == 10 && SAME(wide.hi.hi, (int4)(9, 9, 9, 10)) && SAME(a.xxw.zy, a.wx));
    CHECK(sizeof(int3) == 16 && sizeof(uchar16) == 16 && sizeof(Box) == 64 && box.at[zero].z == 3);
    CHECK(SAME(STEPS[zero], a) && STEPS[1].y == 6 && STEPS[1].z == 0 && STEPS[2].w == 14 && SWAPPED.x == 4);
    CHECK(SAME(a * b - 1, (int4){4, 9, 14, 19}) && SAME(12 / a, (int4)(12, 6, 4, 3)) && SAME(-a % 2, -(a & 1)));
    CHECK(SAME(bytes + (uchar)10, (uchar4)(4, 11, 138, 10)) && SAME(bytes << 9, (uchar4)(244, 2, 0, 0)));
    CHECK(SAME((ushort4)(65535 + zero) * (ushort4)65535, (ushort4)1) && SAME(~a >> a, (int4)(-1)));
    CHECK(SAME(a > 2, (int4)(0, 0, -1, -1)) && (bytes == (uchar)1).y == -1 && sizeof(bytes < bytes) == 4);
    CHECK(SAME(!(a - 2), (int4)(0, -1, 0, 0)) && SAME((a - 1) && (a - 4), (int4)(0, -1, -1, 0)));
    CHECK(any(a == 3) && !all(a == 3) && !any(a) && all(-a) && any(zero - 1) && !any(zero + 1));
    CHECK(SAME(a > 2 ? a : b, (int4)(5, 5, 3, 4)) && SAME(a ? a : b, b) && SAME(zero ? a : 7, 7));
    CHECK(SAME(select(a, b, (uint4)(0, 1, 1u << 31, ~0u)), (int4)(1, 2, 5, 5)) && select(1, 2, zero + 1) == 2);
    CHECK(SAME(clamp(a, 2, 3), (int4)(2, 2, 3, 3)) && SAME(min(a, a.wzyx).hi, a.yx) && abs(-a).w == 4u);
    CHECK(SAME(add_sat(bytes, (uchar4)128), (uchar4)(255, 129, 255, 128)) && popcount(bytes).x == 6);
    CHECK(mad_sat(bytes, bytes, bytes).x == 255 && mad_sat(a, -INT_MAX, a).w == INT_MIN && mad_sat(2, 3, zero) == 6);
    CHECK(upsample(bytes, bytes.yxwz).x == 0xfa01 && upsample(zero - 1, 1u) == -0xffffffffL);
    CHECK(SAME(convert_char4_sat(a * 50), (char4)(50, 100, 127, 127)) && convert_long4(bytes).x == 250);
    CHECK(as_uint(bytes) == 0x008001fa && as_uchar4(zero + 0x01020304).x == 4 && as_long2(a).y == 0x400000003);
    CHECK(as_char4(bytes).x == -6 && as_int4(three * 2).w == 0 && as_int4(three - 1).w == 0);
    CHECK(SAME(shuffle(a, (uint2)(3, 4)), a.wx) && SAME(shuffle2(a, b, (uint4)(1, 4, 15, 8)), (int4)(2, 5, 5, 1)));
    CHECK(SAME(vload4(1, row), a + 3) && SAME(vload3(1, row + 1), three + 3) && ((int2 *)&a)[1].y == 4);
    vstore3(three * 10, 1, row);
    CHECK(row[2] == 2 && row[3] == 10 && row[5] == 30 && row[6] == 6);

    b.wzyx = a;
    a.xy = a.yx;
    CHECK(SAME(b, (int4)(4, 3, 2, 1)) && SAME(a, (int4)(2, 1, 3, 4)));
    p->xz *= 10;
    b.hi.y += 6;
    b[zero + 1]++;
    CHECK(SAME(b, (int4)(40, 4, 20, 7)) && SAME(b++, (int4)(40, 4, 20, 7)) && (--b.lo).y == 4 && b.w == 8);
    box.at[next(&calls)].zx += (int2)(1, 2);
    unset = twice(a) + next(&calls);
    CHECK(calls == 2 && SAME(box.at[1], (int3)(2, 0, 1)) && unset.w == 10 && ((int4)(calls++)).w == 2 && calls == 3);
}
