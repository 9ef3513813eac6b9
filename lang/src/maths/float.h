/* The constants for float, as scripts/fit_maths.py writes them. */

#define HALF_PI_1 0x1.921fb6p+0f
#define HALF_PI_2 -0x1.777a5cp-25f
#define HALF_PI_3 -0x1.ee59dap-50f
#define INVERSE_PI_1 0x1.45f306p-2f
#define INVERSE_PI_2 0x1.b9391p-27f
#define LN2_1 0x1.62e4p-1f
#define LN2_2 0x1.7f7d1cp-20f
#define LN10_1 0x1.26bb1cp+1f
#define LN10_2 -0x1.12aabap-25f
#define LOG2_E_1 0x1.715476p+0f
#define LOG2_E_2 0x1.4ae0cp-26f
#define LOG10_E_1 0x1.bcb7b2p-2f
#define LOG10_E_2 -0x1.5b235ep-27f
#define LN2 0x1.62e43p-1f
#define SQRT_HALF 0x1.6a09e6p-1f

/* The binary digits of 2 / pi, from that of weight 2^8. */
#define TWO_OVER_PI_0 0x00517cc1u
#define TWO_OVER_PI_1 0xb727220au
#define TWO_OVER_PI_2 0x94fe13abu
#define TWO_OVER_PI_3 0xe8fa9a6eu
#define TWO_OVER_PI_4 0xe06db14au
#define TWO_OVER_PI_5 0xcc9e21c8u
#define TWO_OVER_PI_6 0x20ff28b1u

/* Relative error 2^-28.3 from -0.3468 to 0.3468. */
#define EXP_TAIL(x) fma(fma(fma(fma(0x1.6a4c8ap-10f, x, \
    0x1.123988p-7f), x, \
    0x1.5558bp-5f), x, \
    0x1.555492p-3f), x, \
    0x1.fffffcp-2f)

/* Relative error 2^-27.8 from -0.293 to 0.4143. */
#define LOG_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(-0x1.383ebcp-4f, x, \
    0x1.087e6p-3f), x, \
    -0x1.0f4f0ep-3f), x, \
    0x1.226b2ap-3f), x, \
    -0x1.542402p-3f), x, \
    0x1.99a428p-3f), x, \
    -0x1.000438p-2f), x, \
    0x1.55555p-2f), x, \
    -0x1.fffff8p-2f)

/* Relative error 2^-35.2 from 0 to 0.1716. */
#define ATANH_TAIL(x) fma(fma(fma(0x1.f1608p-4f, x, \
    0x1.23d316p-3f), x, \
    0x1.999c28p-3f), x, \
    0x1.555554p-2f)

/* Relative error 2^-10.4 from 0.35 to 2.83. */
#define CBRT_GUESS(x) fma(fma(fma(fma(fma(0x1.765426p-7f, x, \
    -0x1.b0c08ep-4f), x, \
    0x1.90008cp-2f), x, \
    -0x1.88523cp-1f), x, \
    0x1.0e3e1cp+0f), x, \
    0x1.a85b5p-2f)

/* Relative error 2^-27.8 from 0 to 0.79. */
#define SIN_TAIL(x) fma(fma(-0x1.991bf4p-13f, x, \
    0x1.1106c6p-7f), x, \
    -0x1.555544p-3f)

/* Relative error 2^-32.9 from 0 to 0.79. */
#define COS_TAIL(x) fma(fma(fma(0x1.99e336p-16f, x, \
    -0x1.6c0c1ep-10f), x, \
    0x1.55554ap-5f), x, \
    -0x1.p-1f)

/* Relative error 2^-27.6 from 0 to 0.5. */
#define ASIN_TAIL(x) fma(fma(fma(fma(0x1.595c6p-5f, x, \
    0x1.8c3e5p-6f), x, \
    0x1.747bb8p-5f), x, \
    0x1.330204p-4f), x, \
    0x1.5555c8p-3f)

/* Relative error 2^-28.5 from 0 to 1. */
#define ATAN_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(-0x1.d32dacp-10f, x, \
    0x1.6410e4p-7f), x, \
    -0x1.fd6fbcp-6f), x, \
    0x1.da24cap-5f), x, \
    -0x1.580814p-4f), x, \
    0x1.c08c1ap-4f), x, \
    -0x1.242084p-3f), x, \
    0x1.9991e4p-3f), x, \
    -0x1.55553ep-2f)

/* Relative error 2^-31.6 from 0 to 1. */
#define SINH_TAIL(x) fma(fma(fma(0x1.756c1ep-19f, x, \
    0x1.a022bcp-13f), x, \
    0x1.1110ep-7f), x, \
    0x1.555556p-3f)

/* Relative error 2^-27.7 from 0 to 0.625. */
#define TANH_TAIL(x) fma(fma(fma(fma(-0x1.750ce2p-8f, x, \
    0x1.51f8cep-6f), x, \
    -0x1.b835a4p-5f), x, \
    0x1.1106f6p-3f), x, \
    -0x1.555532p-2f)

/* Relative error 2^-29.2 from 0 to 0.75. */
#define ERF_TAIL(x) fma(fma(fma(fma(fma(-0x1.613e2cp-11f, x, \
    0x1.4f1888p-8f), x, \
    -0x1.b7a75cp-6f), x, \
    0x1.ce2acep-4f), x, \
    -0x1.81273ap-2f), x, \
    0x1.06eba8p-3f)

/* Relative error 2^-24.6 from -0.6 to 0.81. */
#define ERFC_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(-0x1.cfb836p-13f, x, \
    0x1.905caep-11f), x, \
    0x1.34424p-10f), x, \
    -0x1.8198f2p-7f), x, \
    0x1.17e97ap-5f), x, \
    -0x1.e8c426p-5f), x, \
    0x1.0982aep-4f), x, \
    -0x1.8598bp-6f), x, \
    -0x1.15c084p-4f), x, \
    0x1.40c522p-1f)

/* Relative error 2^-25.1 from 0 to 1. */
#define GAMMA_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(0x1.6e5128p-8f, x, \
    -0x1.06bce4p-5f), x, \
    0x1.5c9772p-4f), x, \
    -0x1.28bd2ap-3f), x, \
    0x1.855b2ep-3f), x, \
    -0x1.c34ad8p-3f), x, \
    0x1.f123bp-3f), x, \
    -0x1.04b784p-2f), x, \
    0x1.a61298p+0f)

/* Relative error 2^-25.3 from -0.43 to 0.48. */
#define LGAMMA_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.a0f01cp-5f, x, \
    -0x1.5e233p-4f), x, \
    0x1.b71b6cp-5f), x, \
    -0x1.04c238p-4f), x, \
    0x1.04e456p-4f), x, \
    -0x1.8f5932p-4f), x, \
    0x1.61e22ap-4f), x, \
    -0x1.44c54cp-3f), x, \
    0x1.09803ap-3f), x, \
    -0x1.d87838p-2f), x, \
    0x1.0c58fep-1f)
