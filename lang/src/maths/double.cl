/* The steps that depend on the format, for double. float.cl explains the names. */

#define as_real as_double
#define as_word as_ulong
#define FRACTION_BITS 52
#define BIAS 1023
#define REAL_MIN DBL_MIN
#define REAL_MAX DBL_MAX
#define EPSILON DBL_EPSILON
#define ROUNDER 0x1.8p52
#define EXP_OVERFLOW 710
#define EXP_UNDERFLOW 746
#define FAR 0x1p32

int exponent_field(ulong bits) { return as_int((uint)(bits >> 32)) >> 20; }

/* `pow` multiplies this function's error by up to 745, so its first term has two parts. */
Wide atanh_tail(double square) {
    double rest = square * ATANH_REST(square);
    Wide tail = {THIRD_1 + rest};
    tail.low = THIRD_1 - tail.high + rest + THIRD_2;
    return tail;
}

/* As `mul_hi`, which no vector unit has for 64 bits. */
ulong high_product(ulong a, ulong b) {
    ulong a_low = a & UINT_MAX, b_low = b & UINT_MAX;
    ulong cross = (a >> 32) * b_low + (a_low * b_low >> 32);
    ulong other_cross = a_low * (b >> 32) + (cross & UINT_MAX);
    return (a >> 32) * (b >> 32) + (cross >> 32) + (other_cross >> 32);
}

/* The low 42 bits as a number. Few vector units convert 64-bit integers. */
double piece(ulong bits) { return as_double(bits << 22 >> 22 | as_ulong(0x1p52)) - 0x1p52; }

/* Four neighbouring words of 2 / pi. */
typedef struct { ulong a, b, c, d; } Window;

/* Each step moves the words by half as far as the one before, or leaves them. */
Window window_at(ulong index) {
    ulong by_8 = 0 - (index >> 3 & 1), by_4 = 0 - (index >> 2 & 1);
    ulong by_2 = 0 - (index >> 1 & 1), by_1 = 0 - (index & 1);
    ulong a = bitselect(TWO_OVER_PI_0, TWO_OVER_PI_8, by_8);
    ulong b = bitselect(TWO_OVER_PI_1, TWO_OVER_PI_9, by_8);
    ulong c = bitselect(TWO_OVER_PI_2, TWO_OVER_PI_10, by_8);
    ulong d = bitselect(TWO_OVER_PI_3, TWO_OVER_PI_11, by_8);
    ulong e = bitselect(TWO_OVER_PI_4, TWO_OVER_PI_12, by_8);
    ulong f = bitselect(TWO_OVER_PI_5, TWO_OVER_PI_13, by_8);
    ulong g = bitselect(TWO_OVER_PI_6, TWO_OVER_PI_14, by_8);
    a = bitselect(a, e, by_4);
    b = bitselect(b, f, by_4);
    c = bitselect(c, g, by_4);
    d = bitselect(d, bitselect(TWO_OVER_PI_7, TWO_OVER_PI_15, by_8), by_4);
    e = bitselect(e, bitselect(TWO_OVER_PI_8, TWO_OVER_PI_16, by_8), by_4);
    f = bitselect(f, bitselect(TWO_OVER_PI_9, TWO_OVER_PI_17, by_8), by_4);
    g = bitselect(g, bitselect(TWO_OVER_PI_10, TWO_OVER_PI_18, by_8), by_4);
    a = bitselect(a, c, by_2);
    b = bitselect(b, d, by_2);
    c = bitselect(c, e, by_2);
    d = bitselect(d, f, by_2);
    e = bitselect(e, g, by_2);
    Window window = {
        bitselect(a, b, by_1), bitselect(b, c, by_1), bitselect(c, d, by_1), bitselect(d, e, by_1)};
    return window;
}

/* The nearest that a double comes to a quarter turn is 2^-62 of one, so 126 bits of fraction
   leave 64 that count. */
Angle far_angle(double x) {
    ulong skipped = (as_ulong(x) >> 52) - (1023 + 32), shift = skipped & 63;
    ulong integer = as_ulong(x) << 12 >> 12 | 1ul << 52;
    Window digits = window_at(skipped >> 6);
    ulong middle = bits_from(digits.b, digits.c, shift);
    ulong carried = high_product(integer, bits_from(digits.c, digits.d, shift));
    ulong low = integer * middle + carried;
    ulong high = integer * bits_from(digits.a, digits.b, shift) + high_product(integer, middle);

    /* Half a quarter turn is added to round the quarters, and taken from the first piece again. */
    high += (1ul << 61) + (low < carried ? 1ul : 0ul);
    double first = piece(high >> 20) * 0x1p-42 - 0.5;
    double second = piece(high << 22 | low >> 42) * 0x1p-84, coarse = first + second;
    double fine = fma(piece(low), 0x1p-126, first - coarse + second);
    Angle angle = {high >> 62};
    angle.rest = fma(coarse, HALF_PI_1, fma(fine, HALF_PI_1, (coarse + fine) * HALF_PI_2));
    return angle;
}
