// Hashes a work-group's chunks, one for each work-item.
//
// Memory is quick only for whole lines of 128 bytes. So in each of eight steps a warp of 32
// work-items fetches one line of each of its chunks, with eight neighbours sharing a line. The
// lines reach their work-items through a tile in work-group memory. Each step is hashed while the
// next is being fetched. A quad is 16 bytes.

// The quads in a row of the tile. The ninth keeps neighbours' rows in different banks.
#define TILE_ROW 9u
// The quads from one of a work-item's eight fetches to the next.
#define FETCH_GAP (4u * 64)

// Writes a quad, or as much of it as `left` allows.
FUNCTION void put(GLOBAL uint4 *to, uint4 quad, int left) {
    if (left >= 16) *to = quad;
#pragma unroll 1
    for (int i = 0; left < 16 && i < left; i++) {
        uint word = i < 4 ? quad.x : i < 8 ? quad.y : i < 12 ? quad.z : quad.w;
        ((GLOBAL uchar *)to)[i] = (uchar)(word >> 8 * (i & 3));
    }
}

// Fills one quad of the spare. `left` counts the buffer's bytes from there on.
FUNCTION void fill_quad(GLOBAL uint4 *to, uint4 quad, int left, uint fill) {
    if (fill != 0) put(to, fill == FILL_COPY ? quad : QUAD(0u, 0u, 0u, 0u), left);
}

// Zeroes all but the first `left` bytes of a word.
FUNCTION uint keep_bytes(uint word, int left) {
    return left >= 4 ? word : word & ((1u << 8 * max(left, 0)) - 1);
}

FUNCTION void fetch(uint *words, GLOBAL const uint4 *data, int at, int len) {
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (len - 16 * at > 16 * i * (int)FETCH_GAP) unpack(words + 4 * i, (data + at)[i * FETCH_GAP]);
    }
}

// `data` and `spare` point at the work-group's own `len` bytes, and `chunk` numbers its first.
FUNCTION void hash_chunks(uint *cv, LOCAL uint4 *tile, GLOBAL const uint4 *data, GLOBAL uint4 *spare,
                          int len, uint chunk, uint fill, uint one) {
    int item = ITEM, row = item / 32 * 32 + item % 32 / 8, at = row * 64 + item % 8;
    int left = min(len - 1024 * item, 1024);
    int partial_step = len % 64 != 0 ? len % 1024 / 128 : -1;
    LOCAL uint4 *fetched = tile + row * TILE_ROW + item % 8;
    uint next[32] = {0};
    start(cv);
    fetch(next, data, at, len);
#pragma unroll 1
    for (int step = 0; step < 8; step++, at += 8) {
#pragma unroll
        for (int i = 0; i < 8; i++) fetched[4 * i * TILE_ROW] = pack(next + 4 * i);
        if (fill == FILL_COPY) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                if (len / 16 - at > i * (int)FETCH_GAP) (spare + at)[i * FETCH_GAP] = pack(next + 4 * i);
            }
        } else if (fill == FILL_ZEROS) {
            // Zeros need not follow the lines, and go quicker in one run.
            int to = step * 8 * GROUP + item;
#pragma unroll
            for (int i = 0; i < 8; i++) {
                if (len / 16 - to > i * (int)GROUP) (spare + to)[i * GROUP] = QUAD(0u, 0u, 0u, 0u);
            }
        }
        if (step < 7) fetch(next, data, at + 8, len);
        if (step == partial_step) {
#pragma unroll 1
            for (int i = 0; i < 8; i++) {
                LOCAL uint4 *own = fetched + 4 * i * TILE_ROW;
                int quad = at + i * FETCH_GAP, rest = len - 16 * quad;
                uint4 now = *own;
                fill_quad(spare + quad, now, rest, fill);
                *own = QUAD(keep_bytes(now.x, rest), keep_bytes(now.y, rest - 4),
                            keep_bytes(now.z, rest - 8), keep_bytes(now.w, rest - 12));
            }
        }
        WARP_BARRIER();
#pragma unroll 1
        for (int block = 0; block < 2 && left > 0; block++, left -= 64) {
            uint m[16], flags = (step + block == 0 ? CHUNK_START : 0) | (left <= 64 ? CHUNK_END : 0);
#pragma unroll
            for (int i = 0; i < 4; i++) unpack(m + 4 * i, tile[item * TILE_ROW + 4 * block + i]);
            compress(cv, m, chunk + item, min(left, 64), flags, one);
        }
        WARP_BARRIER();
    }
    BARRIER();
}
