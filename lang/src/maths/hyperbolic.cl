/* Hyperbolic functions and their inverses. */

/* From here x^2 + 1 is x^2 in either format, and a float's x^2 nears overflow. */
#define LARGE 0x1p60f

/* e^|x| / 2, which is finite for longer than e^|x|. */
real half_exp(real x) {
    Doublings doublings = doublings_of(within(fabs(x), EXP_UNDERFLOW), 0);
    return scaled_by(1 + small_expm1(doublings.rest), doublings.rounded - 1);
}

real sinh(real x) {
    real size = fabs(x), square = x * x, rising = half_exp(x);
    real near = fma(size * square, SINH_TAIL(square), size), far = rising - 0.25f / rising;
    return copysign(size < 1 ? near : far, x);
}

real cosh(real x) {
    real rising = half_exp(x);
    return rising + 0.25f / rising;
}

real tanh(real x) {
    real size = fabs(x), square = x * x;
    real near = fma(size * square, TANH_TAIL(square), size), far = 1 - 2 / (exp(2 * size) + 1);
    return copysign(size < 0.625f ? near : far, x);
}

/* ln(1 + excess), or ln(2x) for a large x, where `excess` may have overflowed. */
real area(real x, real excess) { return log1p(x > LARGE ? x : excess) + (x > LARGE ? LN2 : 0); }

real asinh(real x) {
    real size = fabs(x);
    return copysign(area(size, fma(size, size / (1 + sqrt(fma(x, x, 1))), size)), x);
}

real acosh(real x) {
    real above = x - 1, result = area(x, above + sqrt(fma(above, above, 2 * above)));
    return x < 1 ? NAN : result;
}

real atanh(real x) { return copysign(0.5f * log1p(2 * fabs(x) / (1 - fabs(x))), x); }
