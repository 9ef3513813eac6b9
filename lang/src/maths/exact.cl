/* Functions on a number's exponent and bits. None rounds more than once. */

/* x * 2^n, where `rounded` is n + ROUNDER. Two factors reach overflow and the denormals, and for
   an x near 1 only the second product rounds. */
real scaled_by(real x, real rounded) {
    word biased = as_word(rounded) - as_word(ROUNDER) + 2 * BIAS;
    return x * as_real(biased >> 1 << FRACTION_BITS) * as_real((biased + 1) >> 1 << FRACTION_BITS);
}

/* A positive x, with a value from sqrt(1/2) to sqrt(2). */
Scaled around_one(real x) {
    word bits = as_word(x < REAL_MIN ? x * (1 / EPSILON) : x), above = bits - as_word(SQRT_HALF);
    Scaled scaled = {as_real(bits - (above >> FRACTION_BITS << FRACTION_BITS))};
    scaled.exponent = exponent_field(above) - (x < REAL_MIN ? (real)FRACTION_BITS : 0);
    return scaled;
}

/* Whether `around_one` takes x. */
int is_positive_finite(real x) { return as_word(x) - 1 < as_word(REAL_MAX); }

/* `usual`, unless x is one of the values whose logarithm is the same in every base. */
real log_or_limit(real x, real usual) {
    real limit = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return is_positive_finite(x) ? usual : limit;
}

real ldexp(real x, int n) {
    Scaled scaled = around_one(fabs(x));
    real size = scaled_by(scaled.value, within(scaled.exponent + n, BIAS + 64) + ROUNDER);
    return is_positive_finite(fabs(x)) ? copysign(size, x) : x;
}

real logb(real x) {
    Scaled scaled = around_one(fabs(x));
    return log_or_limit(fabs(x), scaled.value < 1 ? scaled.exponent - 1 : scaled.exponent);
}

int ilogb(real x) {
    int exponent = as_int((uint)(as_word(logb(x) + ROUNDER) - as_word(ROUNDER)));
    return x == 0 ? INT_MIN : isfinite(x) ? exponent : INT_MAX;
}

real nextafter(real x, real y) {
    real inward = as_real(as_word(x) - 1), outward = as_real(as_word(x) + 1);
    real next = x == 0 ? copysign(outward, y) : (x < y) == (x > 0) ? outward : inward;
    return x == y ? y : isunordered(x, y) ? NAN : next;
}

/* What two divisors leave tells whether the quotient is even, which breaks a tie. */
real remainder(real x, real y) {
    real divisor = fabs(y), rest = fmod(fabs(x), 2 * divisor), less_one = rest - divisor;
    real beyond_half = 2 * less_one < divisor ? less_one : less_one - divisor;
    real nearest = 2 * rest <= divisor ? rest : beyond_half;
    return signbit(x) ? -nearest : nearest;
}

real maxmag(real x, real y) { return fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y); }
real minmag(real x, real y) { return fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y); }
