/* Portable maths. It is made of operations that IEEE 754 defines to the bit, so every device
   gives the same answer. No function loops or reads a table, so a C compiler can turn each
   branch into a choice between two values, and vectorise. */

/* Adding this rounds a small float to an integer, which is then in the sum's low bits. */
#define ROUNDER 0x1.8p23f

/* A number with about twice a float's precision. */
typedef struct { float high, low; } Wide;

/* value * 2^exponent. */
typedef struct { float value, exponent; } Scaled;

/* An angle as quarter turns and at most an eighth of a turn more or less. */
typedef struct { uint quarters; float rest; } Angle;

/* Unlike clamp, it keeps a NaN. */
float within(float x, float most) {
    float below = x > most ? most : x;
    return below < -most ? -most : below;
}

/* e^r * 2^n for |r| <= ln(2) / 2, where `rounded` is n + ROUNDER. */
float scaled_exp(float r, float rounded) {
    float near_one = 1 + fma(r * r, EXP_TAIL(r), r);
    /* Two factors reach overflow and the denormals, and only the second product rounds. */
    uint biased = as_uint(rounded) - as_uint(ROUNDER) + 2 * 127;
    return near_one * as_float(biased >> 1 << 23) * as_float((biased + 1) >> 1 << 23);
}

/* e^(high + low) for a small `low`. Past 104 the answer is 0 or infinity. */
float wide_exp(float high, float low) {
    float x = within(high, 104);
    float rounded = fma(x, LOG2_E_1, ROUNDER), n = rounded - ROUNDER;
    return scaled_exp(fma(n, -LN2_1, x) + fma(n, -LN2_2, low), rounded);
}

float exp(float x) { return wide_exp(x, 0); }

float exp2(float x) {
    float bounded = within(x, 151), rounded = bounded + ROUNDER;
    return scaled_exp((bounded - (rounded - ROUNDER)) * M_LN2_F, rounded);
}

/* A positive x, with a value from sqrt(1/2) to sqrt(2). */
Scaled around_one(float x) {
    uint bits = as_uint(x < FLT_MIN ? x * 0x1p23f : x);
    int exponent = as_int(bits - as_uint(M_SQRT1_2_F)) >> 23;
    Scaled scaled = {as_float(bits - (as_uint(exponent) << 23)), exponent};
    scaled.exponent -= x < FLT_MIN ? 23.0f : 0.0f;
    return scaled;
}

/* `usual`, unless x is one of the values whose logarithm is the same in every base. */
float log_or_limit(float x, float usual) {
    float limit = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return as_uint(x) - 1 < as_uint(FLT_MAX) ? usual : limit;
}

/* ln(x) for a positive x. The low part is not small, but its rounding is. */
Wide rough_log(float x) {
    Scaled scaled = around_one(x);
    float f = scaled.value - 1, whole = scaled.exponent * LN2_1;
    Wide sum = {whole + f};
    sum.low = fma(f * f, LOG_TAIL(f), fma(scaled.exponent, LN2_2, whole - sum.high + f));
    return sum;
}

/* ln(x) * (high + low). */
float log_times(float x, float high, float low) {
    Wide ln = rough_log(x);
    return log_or_limit(x, fma(ln.high, high, fma(ln.low, high, ln.high * low)));
}

float log(float x) {
    Wide ln = rough_log(x);
    return log_or_limit(x, ln.high + ln.low);
}

float log2(float x) { return log_times(x, LOG2_E_1, LOG2_E_2); }
float log10(float x) { return log_times(x, LOG10_E_1, LOG10_E_2); }

/* ln(x) to 31 bits, from ln(m) = 2 atanh(s) with s = (m - 1) / (m + 1). Each fma with a negated
   term recovers what a product or a quotient rounded away. */
Wide precise_log(float x) {
    Scaled scaled = around_one(x);
    float f = scaled.value - 1, inverse = 1 / (scaled.value + 1);
    float s = f * inverse, s_low = fma(-s, f, fma(-2, s, f)) * inverse;
    float square = s * s, cube = square * s;
    float cube_low = fma(fma(s, s, -square), s, fma(square, s, -cube));
    float tail = ATANH_TAIL(square), high = fma(cube, tail, s);
    float low = fma(cube, tail, s - high) + fma(cube_low, tail, fma(s_low, square, s_low));

    float whole = scaled.exponent * LN2_1;
    Wide sum = {fma(2, high, whole)};
    sum.low = fma(2, high, whole - sum.high) + fma(scaled.exponent, LN2_2, 2 * low);
    return sum;
}

float pow(float x, float y) {
    float base = fabs(x);
    Wide ln = precise_log(base);
    float high = y * log_or_limit(base, ln.high);
    float low = fma(y, ln.low, fma(y, ln.high, -high));
    float size = wide_exp(high, fabs(high) < 104 ? low : 0);
    size = (y == 0) | (base == 1) ? 1 : size;

    int is_whole = trunc(y) == y, is_odd = is_whole & (trunc(y * 0.5f) != y * 0.5f);
    float power = is_odd ? copysign(size, x) : size;
    return (x < 0) & (base < INFINITY) & !is_whole ? NAN : power;
}

/* The 32 bits that start `shift` bits into `first`. */
uint bits_from(uint first, uint second, uint shift) {
    return first << shift | second >> 1 >> (31 - shift);
}

/* For x >= 2^16. It is an integer times a power of two, so the digits of 2 / pi above a window
   give whole turns, and those below it too little to matter. The nearest that a float comes to a
   quarter turn is 2^-30 of one, so 62 bits of fraction leave 32 that count. */
Angle far_angle(float x) {
    uint skipped = (as_uint(x) >> 23) - (127 + 16), integer = as_uint(x) & 0x7fffff | 0x800000;
    uint by_two = 0 - (skipped >> 6 & 1), by_one = 0 - (skipped >> 5 & 1), shift = skipped & 31;
    uint a = bitselect(TWO_OVER_PI_0, TWO_OVER_PI_2, by_two);
    uint b = bitselect(TWO_OVER_PI_1, TWO_OVER_PI_3, by_two);
    uint c = bitselect(TWO_OVER_PI_2, TWO_OVER_PI_4, by_two);
    uint d = bitselect(TWO_OVER_PI_3, TWO_OVER_PI_5, by_two);
    uint e = bitselect(TWO_OVER_PI_4, TWO_OVER_PI_6, by_two);
    a = bitselect(a, b, by_one);
    b = bitselect(b, c, by_one);
    c = bitselect(c, d, by_one);
    d = bitselect(d, e, by_one);

    uint middle = bits_from(b, c, shift), carried = mul_hi(integer, bits_from(c, d, shift));
    uint low = integer * middle + carried;
    uint high = integer * bits_from(a, b, shift) + mul_hi(integer, middle) + (low < carried);

    /* The fraction as three signed pieces, so that a small one does not come from cancelling. */
    high += low >> 31;
    int fraction = as_int(high << 2) >> 2, fine = as_int(high << 26) >> 26;
    float coarse = (fraction - fine) * 0x1p-30f;
    float finer = fma(as_int(low), 0x1p-32f, (float)fine) * 0x1p-30f;
    Angle angle = {(high + (1u << 29)) >> 30};
    angle.rest = fma(coarse, HALF_PI_1, fma(finer, HALF_PI_1, (coarse + finer) * HALF_PI_2));
    return angle;
}

/* For x >= 0. The rest is NaN if x is not finite. */
Angle angle_of(float x) {
    float rounded = fma(x, M_2_PI_F, ROUNDER), n = rounded - ROUNDER;
    Angle angle = {as_uint(rounded), fma(n, -HALF_PI_3, fma(n, -HALF_PI_2, fma(n, -HALF_PI_1, x)))};
    if ((x >= 0x1p16f) & (x < INFINITY)) angle = far_angle(x);
    return angle;
}

/* The sine of the angle with this many quarter turns more. */
float sine(Angle angle, uint more) {
    uint quarters = angle.quarters + more;
    float r = angle.rest, square = r * r;
    float even = fma(r * square, SIN_TAIL(square), r), odd = fma(square, COS_TAIL(square), 1);
    return as_float(as_uint(quarters & 1 ? odd : even) ^ quarters >> 1 << 31);
}

/* A negative x adds half a turn. */
float sin(float x) { return sine(angle_of(fabs(x)), as_uint(x) >> 31 << 1); }
float cos(float x) { return sine(angle_of(fabs(x)), 1); }
float tan(float x) { return sin(x) / cos(x); }

float tanh(float x) {
    float size = fabs(x), square = x * x;
    float near = fma(size * square, TANH_TAIL(square), size), far = 1 - 2 / (exp(2 * size) + 1);
    return copysign(size < 0.625f ? near : far, x);
}

float rsqrt(float x) { return 1 / sqrt(x); }
