// The CRC-32 of each row of a table of bytes, as zlib and Ethernet compute it.

__kernel void crc32(__global const uchar *rows, __global uint *sums, uint row_bytes) {
    size_t row = get_global_id(0);
    uint crc = 0xffffffffu;
    for (uint at = 0; at < row_bytes; at++) {
        crc ^= rows[row * row_bytes + at];
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ ((crc & 1u) != 0u ? POLYNOMIAL : 0u);
        }
    }
    sums[row] = ~crc;
}
