/* What the other files share. They are written for a type `real`, whose bits are a `word`. */

#define SIGN_PLACE (8 * (int)sizeof(real) - 1)

/* A number with about twice a real's precision. */
typedef struct { real high, low; } Wide;

/* value * 2^exponent. */
typedef struct { real value, exponent; } Scaled;

/* An angle as quarter turns and at most an eighth of a turn more or less. */
typedef struct { word quarters; real rest; } Angle;

/* Unlike clamp, it keeps a NaN. */
real within(real x, real most) {
    real below = x > most ? most : x;
    return below < -most ? -most : below;
}

/* The word that starts `shift` bits into `first`. */
word bits_from(word first, word second, word shift) {
    return first << shift | second >> 1 >> (SIGN_PLACE - shift);
}
