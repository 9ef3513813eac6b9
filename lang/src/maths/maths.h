/* The constants of maths.cl, as scripts/fit_maths.py prints them. */

#define HALF_PI_1 0x1.921fb6p+0f
#define HALF_PI_2 -0x1.777a5cp-25f
#define HALF_PI_3 -0x1.ee59dap-50f
#define LN2_1 0x1.62e4p-1f
#define LN2_2 0x1.7f7d1cp-20f
#define LOG2_E_1 0x1.715476p+0f
#define LOG2_E_2 0x1.4ae0cp-26f
#define LOG10_E_1 0x1.bcb7b2p-2f
#define LOG10_E_2 -0x1.5b235ep-27f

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

/* Relative error 2^-27.8 from 0 to 0.79. */
#define SIN_TAIL(x) fma(fma(-0x1.991bf4p-13f, x, \
    0x1.1106c6p-7f), x, \
    -0x1.555544p-3f)

/* Relative error 2^-32.9 from 0 to 0.79. */
#define COS_TAIL(x) fma(fma(fma(0x1.99e336p-16f, x, \
    -0x1.6c0c1ep-10f), x, \
    0x1.55554ap-5f), x, \
    -0x1.p-1f)

/* Relative error 2^-27.7 from 0 to 0.625. */
#define TANH_TAIL(x) fma(fma(fma(fma(-0x1.750ce2p-8f, x, \
    0x1.51f8cep-6f), x, \
    -0x1.b835a4p-5f), x, \
    0x1.1106f6p-3f), x, \
    -0x1.555532p-2f)
