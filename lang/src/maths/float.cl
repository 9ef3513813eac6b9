/* The steps that depend on the format, for float. double.cl defines the same names. */

#define as_real as_float
#define as_word as_uint
#define FRACTION_BITS 23
#define BIAS 127
#define REAL_MIN FLT_MIN
#define REAL_MAX FLT_MAX
#define EPSILON FLT_EPSILON

/* Adding this rounds a small real to an integer, which is then in the sum's low bits. */
#define ROUNDER 0x1.8p23f

/* Past these, e^x is infinite and e^-x is 0. */
#define EXP_OVERFLOW 89
#define EXP_UNDERFLOW 104

/* The least angle that `far_angle` takes. */
#define FAR 0x1p16f

/* The sign and exponent fields, as one signed number. */
int exponent_field(uint bits) { return as_int(bits) >> 23; }

/* (atanh(s) - s) / s^3. */
Wide atanh_tail(float square) {
    Wide tail = {ATANH_TAIL(square), 0};
    return tail;
}

/* x is an integer times a power of two, so the digits of 2 / pi above a window give whole turns,
   and those below it too little to matter. The nearest that a float comes to a quarter turn is
   2^-30 of one, so 62 bits of fraction leave 32 that count. */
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
