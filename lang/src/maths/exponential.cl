/* Exponentials and logarithms. */

/* n ln(2) + rest, where `rounded` is n + ROUNDER and |rest| <= ln(2) / 2. */
typedef struct { real rounded, rest; } Doublings;

/* high + low, for a small `low`. */
Doublings doublings_of(real high, real low) {
    real rounded = fma(high, LOG2_E_1, ROUNDER), n = rounded - ROUNDER;
    Doublings doublings = {rounded, fma(n, -LN2_1, high) + fma(n, -LN2_2, low)};
    return doublings;
}

/* For |r| <= ln(2) / 2. */
real small_expm1(real r) { return fma(r * r, EXP_TAIL(r), r); }

/* e^(high + low) for a small `low`. */
real wide_exp(real high, real low) {
    Doublings doublings = doublings_of(within(high, EXP_UNDERFLOW), low);
    return scaled_by(1 + small_expm1(doublings.rest), doublings.rounded);
}

real exp(real x) { return wide_exp(x, 0); }

real exp2(real x) {
    real bounded = within(x, BIAS + FRACTION_BITS + 1), rounded = bounded + ROUNDER;
    return scaled_by(1 + small_expm1((bounded - (rounded - ROUNDER)) * LN2), rounded);
}

real exp10(real x) {
    real bounded = within(x, EXP_UNDERFLOW), high = bounded * LN10_1;
    return wide_exp(high, fma(bounded, LN10_2, fma(bounded, LN10_1, -high)));
}

/* 2^n (e^rest - 1) + (2^n - 1), in halves because 2^n may overflow where the result does not. */
real expm1(real x) {
    Doublings doublings = doublings_of(within(x, EXP_OVERFLOW), 0);
    real small = small_expm1(doublings.rest), scale = scaled_by(0.5f, doublings.rounded);
    return copysign(scale == 0.5f ? small : 2 * fma(scale, small, scale - 0.5f), x);
}

/* ln(x) for a positive x. The low part is not small, but its rounding is. */
Wide rough_log(real x) {
    Scaled scaled = around_one(x);
    real f = scaled.value - 1, whole = scaled.exponent * LN2_1;
    Wide sum = {whole + f};
    sum.low = fma(f * f, LOG_TAIL(f), fma(scaled.exponent, LN2_2, whole - sum.high + f));
    return sum;
}

/* ln(x) * (high + low). */
real log_times(real x, real high, real low) {
    Wide ln = rough_log(x);
    return log_or_limit(x, fma(ln.high, high, fma(ln.low, high, ln.high * low)));
}

real log(real x) {
    Wide ln = rough_log(x);
    return log_or_limit(x, ln.high + ln.low);
}

real log2(real x) { return log_times(x, LOG2_E_1, LOG2_E_2); }
real log10(real x) { return log_times(x, LOG10_E_1, LOG10_E_2); }

/* What 1 + x rounds away comes back as the first term of a series. */
real log1p(real x) {
    real sum = 1 + x;
    Wide ln = rough_log(sum);
    return log_or_limit(sum, copysign(ln.high + (ln.low + (x - (sum - 1)) / sum), x));
}
