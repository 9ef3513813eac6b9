// BLAKE3's compression, for chunks and parents. The host merges the last few nodes.

#define CHUNK_START 1u
#define CHUNK_END 2u
#define PARENT 4u

#define MIX(a, b, c, d, x, y)                                                                      \
    a = add(m[x], a, one) + b, d = ROTATE_RIGHT(d ^ a, 16);                                        \
    c += d, b = ROTATE_RIGHT(b ^ c, 12);                                                           \
    a = add(m[y], a, one) + b, d = ROTATE_RIGHT(d ^ a, 8);                                         \
    c += d, b = ROTATE_RIGHT(b ^ c, 7);

#define ROUND(m0, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15)                \
    MIX(v[0], v[4], v[8], v[12], m0, m1)                                                           \
    MIX(v[1], v[5], v[9], v[13], m2, m3)                                                           \
    MIX(v[2], v[6], v[10], v[14], m4, m5)                                                          \
    MIX(v[3], v[7], v[11], v[15], m6, m7)                                                          \
    MIX(v[0], v[5], v[10], v[15], m8, m9)                                                          \
    MIX(v[1], v[6], v[11], v[12], m10, m11)                                                        \
    MIX(v[2], v[7], v[8], v[13], m12, m13)                                                         \
    MIX(v[3], v[4], v[9], v[14], m14, m15)

FUNCTION void unpack(uint *words, uint4 quad) {
    words[0] = quad.x, words[1] = quad.y, words[2] = quad.z, words[3] = quad.w;
}

FUNCTION uint4 pack(const uint *words) { return QUAD(words[0], words[1], words[2], words[3]); }

FUNCTION void start(uint *cv) {
    unpack(cv, QUAD(0x6a09e667u, 0xbb67ae85u, 0x3c6ef372u, 0xa54ff53au));
    unpack(cv + 4, QUAD(0x510e527fu, 0x9b05688cu, 0x1f83d9abu, 0x5be0cd19u));
}

FUNCTION void compress(uint *cv, const uint *m, uint chunk, uint len, uint flags, uint one) {
    uint v[16];
#pragma unroll
    for (int i = 0; i < 8; i++) v[i] = cv[i];
    start(v + 8);
    unpack(v + 12, QUAD(chunk, 0u, len, flags));
    ROUND(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
    ROUND(2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)
    ROUND(3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1)
    ROUND(10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6)
    ROUND(12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4)
    ROUND(9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7)
    ROUND(11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13)
#pragma unroll
    for (int i = 0; i < 8; i++) cv[i] = v[i] ^ v[i + 8];
}
