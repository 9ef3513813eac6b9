#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_amd_printf : enable
#pragma OPENCL FP_CONTRACT ON

#define GLUE(a, b) a ## b
#define TWICE(f, x) f(f(x))
#define NEXT(x) ((x) + 1)
#define EMPTY
#define ALIAS NEXT
#if defined(__CUDA_ARCH__) || __OPENCL_VERSION__ != 120 || __GNUC__ || defined(linux)
#error a macro of one backend shows through
#elif (1 << 40) > 0xffffffff && -1 > 0u && defined TERCET_PORTABLE
#define BRANCH 2
#else
it's never read: sin(x)
#endif

enum Colour { RED, GREEN = 5, BLUE, };
typedef struct Point Point;
struct Point { char tag; double at[2]; };
typedef struct { Point from, to; enum Colour colour; } Line;

__constant float WEIGHTS[2][2] = { {1, 2.5f}, {-INFINITY, 1.0f / 3} };
constant ushort SQUARES[] = { 0, 1, 4, 3 * 3, };
static const Point ORIGIN = { 'o', {NAN} };

int later(int);
/* Names that C++, CUDA or OpenCL's library have taken. */
inline int dot(int class, int new) { int threadIdx = class * new; return threadIdx; }
static void swap(int *restrict a, private int *restrict b) { int t = *a; *a = *b; *b = t; }
float total(__constant float rows[][2], uint n) {
    float sum = 0;
    #pragma unroll 2
    for (uint i = 0, end = n; i < end; ++i) sum += rows[0][i];
    return sum;
}
Line reversed(Line line) { Line result = { line.to, line.from }; return result; }
int falls_off(int x) { if (x) return x; }
size_t here(void) { return get_global_id(0) + get_global_size(7); }
uchar narrow(float x) { return x; }

int sorted(long x) {
    int result = 0;
    switch (x) {
    case -1: result++;
    case BLUE: { int two = 2; result += two; break; }
    default: result = 9;
    }
    return result;
}

kernel void checks(global int *tally) {
    /* Zero, though no compiler can know it. */
    const int zero = tally[0];
    int a = 1, b = 2, *p = &a, unset, table[BLUE + 1][2] = { 1, 2, 3 };
    Line line = { { 'a', {1, 2} }, { 'b' }, GREEN }, blank = {0};
    char byte = 200 + zero;
    uint bits = 1;
    bool flag = 0.5f;

    CHECK(GLUE(1, 2) == 12 && GLUE(, 3) == 3 && GLUE(ze, ro) == 0);
    CHECK(TWICE(NEXT, 1) == 3 && ALIAS(EMPTY 4) == 5 && BRANCH == 2);
    CHECK(byte == -56 && '\xff' == -1 && '\n' == 10 && '\0' == 0 && flag == 1);
    CHECK(sizeof 'a' == 4 && sizeof(a < b) == 4 && sizeof(long) == 8 && sizeof(size_t) == 8);
    CHECK(sizeof(Line) == 56 && sizeof table == 56 && sizeof SQUARES / sizeof *SQUARES == 4);
    CHECK(sizeof 2147483648 == 8 && sizeof 0x80000000 == 4 && 010 == 8 && -1 + zero > 0u);
    CHECK(0.1f != 0.1 + zero && 0x1p-1f == .5 && 1e1 == 10 && (float)M_PI == M_PI_F);
    CHECK(INT_MIN + zero < 0 && LONG_MIN + zero == -LONG_MAX - 1 && ULONG_MAX + zero == ~0UL);
    CHECK(FLT_MAX * (2 + zero) == INFINITY && 1 + zero + FLT_EPSILON > 1 && isnan(NAN + zero));
    CHECK(abs(zero - 1) - 2 > 0 && -7 / 2 == -3 && (zero - 7) % 2 == -1 && - -a == 1);
    CHECK((bits <<= 33 + zero) == 2 && 1 << 32 == 1 && 1L << 32 == 4294967296);
    CHECK(narrow(300 + zero) == 255 && (int)1e20f == INT_MAX && (uint)(zero - 1.5f) == 0);
    CHECK(rint(3e38) == 3e38 && floor(1e20f) == 1e20f && ceil(-1e30f) < 0 && trunc(1e300) > 1);
    CHECK(unset == 0 && falls_off(zero) == 0 && blank.to.at[1] == 0 && here() == 1);
    CHECK(table[1][0] == 3 && table[6][1] == 0 && SQUARES[3 + zero] == 9);
    CHECK(total(WEIGHTS, 2) == 3.5f && isinf(WEIGHTS[1][zero]) && isnan(ORIGIN.at[zero]));
    CHECK(reversed(line).to.tag == 'a' && (&line)->from.at[1] == 2 && line.colour == 5);
    CHECK(dot(3, 4) == 12 && later(1) == 2 && sorted(zero - 1) == 3 && sorted(7) == 9);
    swap(p, &b);
    CHECK(a == 2 && b == 1 && p != NULL && (zero ? 0 : p) == &a && &table[2][0] + 1 - table[2] == 1);
    CHECK(*(global int *)((global char *)tally + zero) == tally[0] && (zero ? 1 : 2.5f) == 2.5f);
    CHECK(min(a, get_global_size(0)) == 1 && fmax(0.1f, zero + 0.0) == 0.1f && mul24(here(), 3) == 3);
    CHECK((b *= 2.5f) == 2 && (byte += 1e9f) == 127 && (1 + zero + 0x1p-12f) * (1 + 0x1p-12f) - 1 == 0x1p-11f);
    CHECK(native_exp(1.0 + zero) == exp(1.0f) && half_sqrt(4 + zero) == 2 && native_divide(1, 4.0f) == 0.25f);
    for (int a = 0; a < 9; a++) {
        int b = a;
        if (b < 3) continue;
        else if (b > 4) break;
        else unset += b;
    }
    CHECK(unset == 7 && a == 2 && (a++, a--) == 3 && as_uint(-0.0f) == 0x80000000);
}

int later(int x) { return x + 1; }
