/* Judges portable maths by the C library's functions for a wider type.

   `real` is the type under test, `wide` the wider one, and CALLS a `case` for each function. The
   arguments are the number of a case and a count. The input is so many pairs x, y and then so many
   results. The output is the largest error in ulp, and its x and y. */

#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <tgmath.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double is too short to judge a double");

#define BY_TYPE(name) (sizeof(real) == sizeof(float) ? FLT_##name : DBL_##name)
#define PI ((wide)3.14159265358979323846264338327950288L)

/* OpenCL's functions that C11 lacks, or defines otherwise. */

#define exp10(x) pow(10, x)
#define rsqrt(x) (1 / sqrt(x))
#define asinpi(x) (asin(x) / PI)
#define acospi(x) (acos(x) / PI)
#define atanpi(x) (atan(x) / PI)
#define atan2pi(y, x) (atan2(y, x) / PI)
#define tanpi(x) (sinpi(x) / cospi(x))
#define pown(x, n) pow(x, n)
#undef nextafter
#define nextafter(x, y) (sizeof(real) == sizeof(float) ? nextafterf(x, y) : (nextafter)(x, y))
#undef ilogb
#define ilogb(x) (real)(x == 0 ? INT_MIN : isfinite(x) ? ilogbl(x) : INT_MAX)

static wide sinpi(wide x) {
    wide rest = remainder(x, 2), near_zero = fmin(fabs(rest), 1 - fabs(rest));
    return near_zero == 0 ? copysign(0, x) : copysign(sin(PI * near_zero), rest);
}

static wide cospi(wide x) { return sin(PI * (0.5 - fabs(remainder(x, 2)))); }

static wide powr(wide x, wide y) { return isnan(y * log(x)) ? NAN : pow(fabs(x), y); }

static wide rootn(wide x, int n) {
    if (n == 0 || (x < 0 && n % 2 == 0)) return NAN;
    /* Taking whole powers of two out first keeps the rounding of 1 / n from growing. */
    int whole = isfinite(x) && x != 0 ? ilogbl(x) / n : 0;
    wide size = ldexp(pow(ldexp(fabs(x), -whole * n), 1 / (wide)n), whole);
    return n % 2 ? copysign(size, x) : size;
}

static wide maxmag(wide x, wide y) {
    return isnan(x) || fabs(y) > fabs(x) || (fabs(y) == fabs(x) && signbit(x)) ? y : x;
}

static wide minmag(wide x, wide y) {
    return isnan(x) || fabs(y) < fabs(x) || (fabs(y) == fabs(x) && signbit(y)) ? y : x;
}

static int convert_int(wide y) { return isnan(y) ? 0 : fmax(INT_MIN, fmin(y, INT_MAX)); }

/* Where this is set, a result below 1 is judged in the ulp of 1. */
static int is_absolute;

#undef lgamma
#define lgamma(x) (is_absolute = x < 0, sizeof(wide) == sizeof(double) ? (lgamma)(x) : lgammal(x))

static wide truth_of(int call, wide x, wide y) {
    switch (call) { CALLS }
    abort();
}

/* Infinity counts as the power of two after the largest number. A wrong sign or a misplaced NaN is
   infinitely far, and so is any miss of 0, 1, infinity, or a small integer for an integer x. */
static wide ulp_error(wide found, wide truth, wide x) {
    if (isnan(found) || isnan(truth)) return isnan(found) && isnan(truth) ? 0 : INFINITY;
    int is_absolute_here = is_absolute && fabs(truth) < 1;
    if (!signbit(found) != !signbit(truth) && !is_absolute_here) return INFINITY;
    if (found == truth) return 0;
    wide size = fabs(truth), limit = ldexp((wide)1, BY_TYPE(MAX_EXP));
    int is_whole = size < 1000 && size == (int)size && x == trunc(x);
    if (size == 0 || size == 1 || isinf(size) || is_whole) return INFINITY;

    if (isinf(found)) found = copysign(limit, found);
    if (size >= limit) truth = copysign(limit, truth), size = BY_TYPE(MAX);
    int exponent;
    frexp(is_absolute_here ? 1 : size < BY_TYPE(MIN) ? BY_TYPE(MIN) : size, &exponent);
    return ldexp(fabs(found - truth), BY_TYPE(MANT_DIG) - exponent);
}

int main(int argc, char **argv) {
    size_t call = atoi(argv[1]), count = atoi(argv[2]);
    real *pairs = malloc(3 * count * sizeof(real)), *results = pairs + 2 * count;
    if (fread(pairs, 3 * sizeof(real), count, stdin) != count) return 1;
    wide worst = 0;
    size_t worst_at = 0;
    for (size_t at = 0; at < count; at++) {
        wide x = pairs[2 * at], y = pairs[2 * at + 1];
        wide error = ulp_error(results[at], truth_of(call, x, y), x);
        if (error > worst) worst = error, worst_at = at;
    }
    int digits = BY_TYPE(DECIMAL_DIG);
    printf("%.4Lf x = %.*g, y = %.*g", (long double)worst, digits, pairs[2 * worst_at], digits,
           pairs[2 * worst_at + 1]);
}
