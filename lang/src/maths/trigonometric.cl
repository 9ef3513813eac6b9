/* Sines, cosines and tangents, and their inverses. */

/* For x >= 0. The rest is NaN if x is not finite. */
Angle angle_of(real x) {
    real rounded = fma(x, 2 * INVERSE_PI_1, ROUNDER), n = rounded - ROUNDER;
    Angle angle = {as_word(rounded), fma(n, -HALF_PI_3, fma(n, -HALF_PI_2, fma(n, -HALF_PI_1, x)))};
    if ((x >= FAR) & (x < INFINITY)) angle = far_angle(x);
    return angle;
}

/* The angle of x half turns. Whole turns and then quarter turns come off exactly. */
Angle angle_of_half_turns(real x) {
    real in_turn = x - 2 * rint(x * 0.5f), rounded = fma(in_turn, 2, ROUNDER);
    real quarters = fma(in_turn, 2, ROUNDER - rounded);
    Angle angle = {as_word(rounded), fma(quarters, HALF_PI_1, quarters * HALF_PI_2)};
    return angle;
}

/* The sine of the angle with this many quarter turns more. */
real sine(Angle angle, word more) {
    word quarters = angle.quarters + more;
    real r = angle.rest, square = r * r;
    real even = fma(r * square, SIN_TAIL(square), r), odd = fma(square, COS_TAIL(square), 1);
    return as_real(as_word(quarters & 1 ? odd : even) ^ quarters >> 1 << SIGN_PLACE);
}

/* A negative x adds half a turn. */
real sin(real x) { return sine(angle_of(fabs(x)), as_word(x) >> SIGN_PLACE << 1); }
real cos(real x) { return sine(angle_of(fabs(x)), 1); }
real tan(real x) { return sin(x) / cos(x); }

/* `value`, but a zero gets the sign of `sign`. */
real with_zero_like(real value, real sign) { return copysign(value, value == 0 ? sign : value); }

real sinpi(real x) { return with_zero_like(sine(angle_of_half_turns(x), 0), x); }
real cospi(real x) { return with_zero_like(sine(angle_of_half_turns(x), 1), 1); }

/* On a diagonal the sine and the cosine round differently. */
real tanpi(real x) {
    real ratio = sinpi(x) / cospi(x);
    return fabs(angle_of_half_turns(x).rest) == HALF_PI_1 / 2 ? copysign(1, ratio) : ratio;
}

/* An angle from 0 to pi, as quarter turns and radians. */
typedef struct { real quarters, rest; } Arc;

real in_radians(Arc arc) {
    return fma(arc.quarters, HALF_PI_1, fma(arc.quarters, HALF_PI_2, arc.rest));
}

real in_half_turns(Arc arc) {
    return fma(arc.rest, INVERSE_PI_1, fma(arc.rest, INVERSE_PI_2, arc.quarters * 0.5f));
}

/* Of |x|. Above 1/2 it is pi / 2 - 2 asin(sqrt((1 - |x|) / 2)). */
Arc arc_sine(real x) {
    real size = fabs(x), square = size > 0.5f ? (1 - size) * 0.5f : x * x;
    real s = size > 0.5f ? sqrt(square) : size, small = fma(s * square, ASIN_TAIL(square), s);
    Arc arc = {size > 0.5f ? 1.0f : 0.0f, size > 0.5f ? -2 * small : small};
    return arc;
}

Arc arc_cosine(real x) {
    Arc arc = arc_sine(x);
    Arc complement = {x < 0 ? 1 + arc.quarters : 1 - arc.quarters, x < 0 ? arc.rest : -arc.rest};
    return complement;
}

/* Of the point (x, |y|), measured from the nearest axis. A diagonal is exact, even at infinity. */
Arc arc_tangent(real y, real x) {
    real rise = fabs(y), run = fabs(x);
    real slope = rise > run ? -run / rise : rise / run, square = slope * slope;
    real rest = fma(slope * square, ATAN_TAIL(square), slope), quarters = rise > run ? 1.0f : 0.0f;
    rest = rise == run ? 0 : rest;
    quarters = ((rise == run) & (rise != 0)) ? 0.5f : quarters;
    Arc arc = {signbit(x) ? 2 - quarters : quarters, signbit(x) ? -rest : rest};
    return arc;
}

real asin(real x) { return copysign(in_radians(arc_sine(x)), x); }
real acos(real x) { return in_radians(arc_cosine(x)); }
real atan2(real y, real x) { return copysign(in_radians(arc_tangent(y, x)), y); }
real atan(real x) { return atan2(x, 1); }

real asinpi(real x) { return copysign(in_half_turns(arc_sine(x)), x); }
real acospi(real x) { return in_half_turns(arc_cosine(x)); }
real atan2pi(real y, real x) { return copysign(in_half_turns(arc_tangent(y, x)), y); }
real atanpi(real x) { return atan2pi(x, 1); }
