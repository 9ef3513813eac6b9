/* Powers and roots. */

/* ln(x) to 31 bits for a float and about 63 for a double, from ln(m) = 2 atanh(s) with
   s = (m - 1) / (m + 1). Each fma with a negated term recovers what a product or a quotient
   rounded away. */
Wide precise_log(real x) {
    Scaled scaled = around_one(x);
    real f = scaled.value - 1, inverse = 1 / (scaled.value + 1);
    real s = f * inverse, s_low = fma(-s, f, fma(-2, s, f)) * inverse;
    real square = s * s, cube = square * s;
    real cube_low = fma(fma(s, s, -square), s, fma(square, s, -cube));
    Wide tail = atanh_tail(square);
    real high = fma(cube, tail.high, s);
    real low = fma(cube, tail.high, s - high) + fma(cube_low, tail.high, fma(s_low, square, s_low));
    /* A compiler keeps a product with a constant 0, but drops this test and the one on `y_low`. */
    if (tail.low != 0) low = fma(cube, tail.low, low);

    real whole = scaled.exponent * LN2_1;
    Wide sum = {fma(2, high, whole)};
    sum.low = fma(2, high, whole - sum.high) + fma(scaled.exponent, LN2_2, 2 * low);
    return sum;
}

/* e^((y + y_low) ln(x)). It is NaN for a negative x, and where the product is 0 times infinity. */
real wide_power(real x, real y, real y_low) {
    Wide ln = precise_log(x);
    real high = y * log_or_limit(x, ln.high);
    real low = fma(y, ln.low, fma(y, ln.high, -high));
    if (y_low != 0) low = fma(y_low, ln.high, low);
    return wide_exp(high, fabs(high) < EXP_UNDERFLOW ? low : 0);
}

real powr(real x, real y) { return wide_power(x, y, 0); }

real pow(real x, real y) {
    real base = fabs(x), size = powr(base, y);
    size = ((y == 0) | (base == 1)) ? 1 : size;
    int is_whole = trunc(y) == y, is_odd = is_whole & (trunc(y * 0.5f) != y * 0.5f);
    real power = is_odd ? copysign(size, x) : size;
    return ((x < 0) & (base < INFINITY) & !is_whole) ? NAN : power;
}

/* A float does not hold every int. */
Wide wide_int(int n) {
    real upper = n & ~255, lower = n & 255;
    Wide sum = {upper + lower};
    sum.low = upper - sum.high + lower;
    return sum;
}

real pown(real x, int n) {
    Wide y = wide_int(n);
    real size = wide_power(fabs(x), y.high, y.low);
    return n == 0 ? 1 : n & 1 ? copysign(size, x) : size;
}

real rootn(real x, int n) {
    Wide degree = wide_int(n);
    real y = 1 / degree.high, y_low = fma(-y, degree.low, fma(-y, degree.high, 1)) * y;
    real size = wide_power(n & 1 ? fabs(x) : x, y, y_low);
    return n == 0 ? NAN : n & 1 ? copysign(size, x) : size;
}

real rsqrt(real x) { return 1 / sqrt(x); }

/* A guess with over a third of the bits, and one step of Halley's method. */
real cbrt(real x) {
    Scaled scaled = around_one(fabs(x));
    real rounded = scaled.exponent * ((real)1 / 3) + ROUNDER;
    real cube = scaled_by(scaled.value, scaled.exponent - 3 * (rounded - ROUNDER) + ROUNDER);
    real guess = CBRT_GUESS(cube), square = guess * guess;
    real excess = fma(fma(guess, guess, -square), guess, fma(square, guess, -cube));
    real size = scaled_by(guess - guess * excess / fma(3, cube, 2 * excess), rounded);
    return is_positive_finite(fabs(x)) ? copysign(size, x) : x;
}

/* The longer side is scaled to near 1, so that no square overflows or vanishes. */
real hypot(real x, real y) {
    real longer = fabs(x) > fabs(y) ? fabs(x) : fabs(y), shorter = fabs(x) > fabs(y) ? y : x;
    real normal = longer < REAL_MIN ? REAL_MIN : within(longer, 1 / REAL_MIN);
    real up = as_real(as_word(normal) & as_word((real)INFINITY));
    real down = as_real(2 * as_word((real)1) - as_word(up));
    real a = longer * down, b = shorter * down, length = sqrt(fma(a, a, b * b)) * up;
    return (isinf(x) | isinf(y)) ? INFINITY : length;
}
