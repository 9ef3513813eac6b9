/* The error and gamma functions. */

/* Takes the positive numbers to between -1 and 1, where a short polynomial fits a flat curve. */
real folded(real x, real centre) { return (x - centre) / (x + centre); }

/* For |x| < 3/4. */
real near_erf(real x) {
    real square = x * x;
    return fma(x, ERF_TAIL(square), x);
}

/* Of |x| >= 3/4. Past 28 it is 0 in either format. */
real far_erfc(real x) {
    real size = within(fabs(x), 28), square = size * size, t = folded(size, 3);
    return wide_exp(-square, fma(-size, size, square)) * (ERFC_FACTOR(t) / (size + 0.5f));
}

real erf(real x) {
    real near = near_erf(x), far = copysign(1 - far_erfc(x), x);
    return fabs(x) < 0.75f ? near : far;
}

real erfc(real x) {
    real near = 1 - near_erf(x), far = far_erfc(x);
    return fabs(x) < 0.75f ? near : x < 0 ? 2 - far : far;
}

/* factor * e^(high + low). */
typedef struct { real factor, high, low; } Gamma;

/* Stirling's form, which is fitted from 1 up. Smaller numbers use gamma(x) = gamma(x + 1) / x,
   and negative ones gamma(x) gamma(1 - x) = pi / sin(pi x). */
Gamma gamma_of(real x) {
    real size = fabs(x), z = size < 1 ? size + 1 : size, t = folded(z, 1);
    Wide ln = precise_log(z);
    real less_one = ln.high - 1, less_one_low = ln.high - (less_one + 1) + ln.low;
    real power = x < 0 ? 0.5f - z : z - 0.5f, high = power * less_one, stirling = GAMMA_FACTOR(t);
    real reflected = sinpi(x) * stirling * (size < 1 ? 1 : size);
    real factor = (x < 0 ? 2 * HALF_PI_1 : stirling) / (x < 0 ? reflected : size < 1 ? size : 1);
    Gamma gamma = {factor, high, fma(power, less_one_low, fma(power, less_one, -high))};
    return gamma;
}

real tgamma(real x) {
    /* Past 200 it is infinite in either format. */
    Gamma gamma = gamma_of(x > 200 ? 200 : x);
    /* The factor can bring back a result whose exponential alone is out of range. */
    real high = within(gamma.high, 1.25f * EXP_UNDERFLOW);
    Doublings doublings = doublings_of(high, high == gamma.high ? gamma.low : 0);
    real unscaled = fma(gamma.factor, small_expm1(doublings.rest), gamma.factor);
    real usual = scaled_by(unscaled, doublings.rounded);
    /* Rounding makes the small factorials exact. */
    real whole = x < 0 ? NAN : rint(usual), tiny = 1 / x;
    return fabs(x) < EPSILON / 4 ? tiny : trunc(x) == x ? whole : usual;
}

real lgamma(real x) {
    Gamma gamma = gamma_of(x);
    int is_tiny = fabs(x) < EPSILON / 4;
    Wide ln = rough_log(fabs(is_tiny ? x : gamma.factor));
    real usual = is_tiny ? -ln.high - ln.low : gamma.high + ln.high + (gamma.low + ln.low);
    /* With its zeros as factors, the result is accurate beside them. */
    real t = folded(x, 1.25f), near = (x - 1) * (x - 2) * LGAMMA_FACTOR(t);
    real finite = ((x > 0.5f) & (x < 3.5f)) ? with_zero_like(near, 1) : usual;
    int is_pole = (x <= 0) & (trunc(x) == x);
    return (is_pole | (x == INFINITY) | (gamma.high == INFINITY)) ? INFINITY : finite;
}
