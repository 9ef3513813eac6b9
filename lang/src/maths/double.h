/* The constants for double, as scripts/fit_maths.py writes them. */

#define HALF_PI_1 0x1.921fb54442d18p+0
#define HALF_PI_2 0x1.1a62633145c07p-54
#define HALF_PI_3 -0x1.f1976b7ed8fbcp-110
#define INVERSE_PI_1 0x1.45f306dc9c883p-2
#define INVERSE_PI_2 -0x1.6b01ec5417056p-56
#define LN2_1 0x1.62e42fefa38p-1
#define LN2_2 0x1.ef35793c7673p-45
#define LN10_1 0x1.26bb1bbb55516p+1
#define LN10_2 -0x1.f48ad494ea3e9p-53
#define LOG2_E_1 0x1.71547652b82fep+0
#define LOG2_E_2 0x1.777d0ffda0d24p-56
#define LOG10_E_1 0x1.bcb7b1526e50ep-2
#define LOG10_E_2 0x1.95355baaafad3p-57
#define THIRD_1 0x1.5555555555555p-2
#define THIRD_2 0x1.5555555555555p-56
#define LN2 0x1.62e42fefa39efp-1
#define SQRT_HALF 0x1.6a09e667f3bcdp-1

/* The binary digits of 2 / pi, from that of weight 2^21. */
#define TWO_OVER_PI_0 0x0000028be60db939ul
#define TWO_OVER_PI_1 0x1054a7f09d5f47d4ul
#define TWO_OVER_PI_2 0xd377036d8a5664f1ul
#define TWO_OVER_PI_3 0x0e4107f9458eaf7aul
#define TWO_OVER_PI_4 0xef1586dc91b8e909ul
#define TWO_OVER_PI_5 0x374b801924bba827ul
#define TWO_OVER_PI_6 0x464873f877ac72c4ul
#define TWO_OVER_PI_7 0xa69cfba208d7d4baul
#define TWO_OVER_PI_8 0xed1213a671c09ad1ul
#define TWO_OVER_PI_9 0x7df904e64758e60dul
#define TWO_OVER_PI_10 0x4ce7d272117e2ef7ul
#define TWO_OVER_PI_11 0xe4a0ec7fe25fff78ul
#define TWO_OVER_PI_12 0x16603fbcbc462d68ul
#define TWO_OVER_PI_13 0x29b47db4d9fb3c9ful
#define TWO_OVER_PI_14 0x2c26dd3d18fd9a79ul
#define TWO_OVER_PI_15 0x7fa8b5d49eeb1faful
#define TWO_OVER_PI_16 0x97c5ecf41ce7de29ul
#define TWO_OVER_PI_17 0x4a4ba9afed7ec47eul
#define TWO_OVER_PI_18 0x357421580cc11bf1ul

/* Relative error 2^-61.4 from -0.3468 to 0.3468. */
#define EXP_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.1f732921c505cp-29, x, \
    0x1.af4e2bbb50609p-26), x, \
    0x1.27e4db5238e9ap-22), x, \
    0x1.71de0211bc37ep-19), x, \
    0x1.a01a01a6de478p-16), x, \
    0x1.a01a01abf20adp-13), x, \
    0x1.6c16c16c162cap-10), x, \
    0x1.11111111100c9p-7), x, \
    0x1.5555555555556p-5), x, \
    0x1.5555555555557p-3), x, \
    0x1.p-1)

/* Relative error 2^-57.1 from -0.293 to 0.4143. */
#define LOG_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(-0x1.8ec4a9a7f0d78p-6, x, \
    0x1.cede1c7d2a364p-5), x, \
    -0x1.fc9d56112bfcdp-5), x, \
    0x1.bb003733766a7p-5), x, \
    -0x1.b62bc7ece9adp-5), x, \
    0x1.dd2ff004bce1bp-5), x, \
    -0x1.00b19a31be45ap-4), x, \
    0x1.115b6fdc50a35p-4), x, \
    -0x1.248b1e04b3315p-4), x, \
    0x1.3b0ed7189a093p-4), x, \
    -0x1.55556cae6ed93p-4), x, \
    0x1.745d463b01f29p-4), x, \
    -0x1.99999a6140678p-4), x, \
    0x1.c71c70bffee4bp-4), x, \
    -0x1.fffffff7ec88ep-4), x, \
    0x1.24924926214d6p-3), x, \
    -0x1.5555555561e0cp-3), x, \
    0x1.99999999976f5p-3), x, \
    -0x1.fffffffffff34p-3), x, \
    0x1.555555555555cp-2), x, \
    -0x1.p-1)

/* Relative error 2^-66.3 from 0 to 0.1716. */
#define ATANH_REST(x) fma(fma(fma(fma(fma(fma(fma(0x1.e03154927f8a6p-5, x, \
    0x1.df7c8211b283cp-5), x, \
    0x1.1118c93749c38p-4), x, \
    0x1.3b1395cbdf152p-4), x, \
    0x1.745d177aa4f0ep-4), x, \
    0x1.c71c71c6ea903p-4), x, \
    0x1.2492492492522p-3), x, \
    0x1.999999999999ap-3)

/* Relative error 2^-19.0 from 0.35 to 2.83. */
#define CBRT_GUESS(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.f31d366bd3f5ap-13, x, \
    -0x1.5d2378c36caf6p-8), x, \
    0x1.bb81a4abfa025p-5), x, \
    -0x1.528ca193f9027p-2), x, \
    0x1.5a898a621324fp+0), x, \
    -0x1.f69367f57cc1fp+1), x, \
    0x1.0a074fd4b5885p+3), x, \
    -0x1.a1ad99c5a6faep+3), x, \
    0x1.e970f7521e7b5p+3), x, \
    -0x1.ac4aa8251ad98p+3), x, \
    0x1.17bf4450002f9p+3), x, \
    -0x1.15a1a55ffb9fep+2), x, \
    0x1.f6f422a2ae939p+0), x, \
    0x1.41282b3083f5ep-2)

/* Relative error 2^-57.1 from 0 to 0.79. */
#define SIN_TAIL(x) fma(fma(fma(fma(fma(fma(-0x1.ab0da05433dc6p-41, x, \
    0x1.61216da2f8fb5p-33), x, \
    -0x1.ae6453fcad03fp-26), x, \
    0x1.71de3a5453c9cp-19), x, \
    -0x1.a01a01a0198cep-13), x, \
    0x1.111111111111p-7), x, \
    -0x1.5555555555555p-3)

/* Relative error 2^-58.6 from 0 to 0.79. */
#define COS_TAIL(x) fma(fma(fma(fma(fma(fma(-0x1.8feeffd282cc4p-37, x, \
    0x1.1eea6caad1b8fp-29), x, \
    -0x1.27e4f8cd2e685p-22), x, \
    0x1.a01a019dc606cp-16), x, \
    -0x1.6c16c16c15c98p-10), x, \
    0x1.555555555555p-5), x, \
    -0x1.p-1)

/* Relative error 2^-57.4 from 0 to 0.5. */
#define ASIN_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.d72b2bc8155f8p-6, x, \
    -0x1.e6aaa8a0a04cep-7), x, \
    0x1.1d189408314efp-6), x, \
    0x1.65a9c4dfcf8b1p-8), x, \
    0x1.52420b04b37bep-7), x, \
    0x1.782651caa6547p-7), x, \
    0x1.c9cf07674736ap-7), x, \
    0x1.1c4d35cf95421p-6), x, \
    0x1.6e8bb1c8209a2p-6), x, \
    0x1.f1c71c1db0623p-6), x, \
    0x1.6db6db6e31f13p-5), x, \
    0x1.3333333332ecap-4), x, \
    0x1.5555555555556p-3)

/* Relative error 2^-54.6 from 0 to 1. */
#define ATAN_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(-0x1.8d087295ab9f4p-17, x, \
    0x1.1f0adb240a1fbp-13), x, \
    -0x1.8a2f3ae537bbp-11), x, \
    0x1.57cc888719a9fp-9), x, \
    -0x1.aef1a8e977bf7p-8), x, \
    0x1.a1fe88baf72d3p-7), x, \
    -0x1.4b974a27ac39fp-6), x, \
    0x1.c3ac54a572734p-6), x, \
    -0x1.147b2825d82f6p-5), x, \
    0x1.3d3f26d5ea7ffp-5), x, \
    -0x1.60ebd1489b946p-5), x, \
    0x1.854a7b99af61dp-5), x, \
    -0x1.af00bd568a3d2p-5), x, \
    0x1.e1dc0d7679adcp-5), x, \
    -0x1.1110bfea8ed5ep-4), x, \
    0x1.3b13aaf4aba4ap-4), x, \
    -0x1.745d16f26d0a3p-4), x, \
    0x1.c71c71c472843p-4), x, \
    -0x1.249249248c7dap-3), x, \
    0x1.99999999998f9p-3), x, \
    -0x1.5555555555555p-2)

/* Relative error 2^-56.6 from 0 to 1. */
#define SINH_TAIL(x) fma(fma(fma(fma(fma(fma(0x1.b41232cf9950fp-41, x, \
    0x1.611cb330c1fe8p-33), x, \
    0x1.ae6460fae3728p-26), x, \
    0x1.71de3a4e14f4p-19), x, \
    0x1.a01a01a01ee7p-13), x, \
    0x1.11111111110fdp-7), x, \
    0x1.5555555555555p-3)

/* Relative error 2^-56.8 from 0 to 0.625. */
#define TANH_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.b33642a122cddp-18, x, \
    -0x1.05bbdae896297p-15), x, \
    0x1.8445870f6fe41p-14), x, \
    -0x1.f243823c8c981p-13), x, \
    0x1.3526e9ed54da1p-11), x, \
    -0x1.7d9f6f23e8682p-10), x, \
    0x1.d6d39ae3905e2p-9), x, \
    -0x1.226e3473dce5cp-7), x, \
    0x1.664f487e0a749p-6), x, \
    -0x1.ba1ba1ba0f126p-5), x, \
    0x1.11111111110a8p-3), x, \
    -0x1.5555555555555p-2)

/* Relative error 2^-55.0 from 0 to 0.75. */
#define ERF_TAIL(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.8a312cb07e6ccp-27, x, \
    -0x1.564f71bbc0d35p-23), x, \
    0x1.b90ecd4aeec12p-20), x, \
    -0x1.f4c5debf1228ap-17), x, \
    0x1.f9a2afa3a8f86p-14), x, \
    -0x1.c02db1220cfe6p-11), x, \
    0x1.565bcd03657cp-8), x, \
    -0x1.b82ce31257412p-6), x, \
    0x1.ce2f21a0424c3p-4), x, \
    -0x1.812746b0379ep-2), x, \
    0x1.06eba8214db69p-3)

/* Relative error 2^-54.5 from -0.6 to 0.81. */
#define ERFC_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(-0x1.72dce333fcc35p-34, x, \
    -0x1.46e58a8e71484p-27), x, \
    0x1.07a8d25407f1ap-26), x, \
    0x1.edd9d8b45549cp-25), x, \
    -0x1.252a891afa298p-24), x, \
    -0x1.513e1840a82aep-22), x, \
    0x1.7f6bbc3d677cp-23), x, \
    0x1.d2ce9434f6279p-20), x, \
    -0x1.895ffc2765a1bp-22), x, \
    -0x1.51426d8e971fbp-17), x, \
    0x1.4c30feaf50b2cp-19), x, \
    0x1.065a6048fb67bp-14), x, \
    -0x1.b9129cbe1bd24p-15), x, \
    -0x1.98db523dacc35p-12), x, \
    0x1.ef1bdd95b21a8p-11), x, \
    0x1.4b884e493baadp-10), x, \
    -0x1.8574c40c23d1ep-7), x, \
    0x1.17ca2877ef789p-5), x, \
    -0x1.e88b803a4877ap-5), x, \
    0x1.098366a5b46fcp-4), x, \
    -0x1.85a15c58aa61cp-6), x, \
    -0x1.15c084bb9e8f3p-4), x, \
    0x1.40c522d7e4987p-1)

/* Relative error 2^-54.1 from 0 to 1. */
#define GAMMA_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.75b6da3136c9ep-15, x, \
    -0x1.0d65f31173526p-11), x, \
    0x1.7087f872ff812p-9), x, \
    -0x1.3fc309c65cb14p-7), x, \
    0x1.8dfb9daf7a40fp-6), x, \
    -0x1.7e41c8c4a0e06p-5), x, \
    0x1.2b2422d590563p-4), x, \
    -0x1.8fed0e4c5e54ap-4), x, \
    0x1.dd8eacf54eb4p-4), x, \
    -0x1.096dddb602d39p-3), x, \
    0x1.1c3096852332ap-3), x, \
    -0x1.2bf1aeed2a2bap-3), x, \
    0x1.3c035434c27f6p-3), x, \
    -0x1.4e41317c5aec1p-3), x, \
    0x1.63e584ddd1996p-3), x, \
    -0x1.7e499807b9149p-3), x, \
    0x1.9f61243e6ac2p-3), x, \
    -0x1.c7fbcfa32105cp-3), x, \
    0x1.f193d49c571b2p-3), x, \
    -0x1.04b996f2ee81bp-2), x, \
    0x1.a61298e1e069cp+0)

/* Relative error 2^-52.5 from -0.43 to 0.48. */
#define LGAMMA_FACTOR(x) fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(fma(0x1.15c82927329bap-5, x, \
    -0x1.0a8fd569a5518p-4), x, \
    0x1.adf607f0e7eadp-6), x, \
    0x1.f4e0a6814a62cp-10), x, \
    0x1.06b2190b67a71p-6), x, \
    -0x1.167c6a6e34712p-5), x, \
    0x1.cae087e943a89p-6), x, \
    -0x1.c53e1e3df270ep-6), x, \
    0x1.c468183a3696ep-6), x, \
    -0x1.0fe4c7e23314dp-5), x, \
    0x1.04be68f0f336fp-5), x, \
    -0x1.375a147987945p-5), x, \
    0x1.29e3b7059242ep-5), x, \
    -0x1.6f4f84e709c07p-5), x, \
    0x1.5c92c59058a1p-5), x, \
    -0x1.bf809cb7af511p-5), x, \
    0x1.a3d64944dc317p-5), x, \
    -0x1.1e3fbccddfa73p-4), x, \
    0x1.07b3a3ae3a17fp-4), x, \
    -0x1.8d39da544989bp-4), x, \
    0x1.61af2e887aab7p-4), x, \
    -0x1.44ce18e6365d1p-3), x, \
    0x1.0980a50d852bep-3), x, \
    -0x1.d8782ecd96531p-2), x, \
    0x1.0c58fe25dca2cp-1)
