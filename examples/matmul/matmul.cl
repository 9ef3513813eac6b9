// The portable version of matmul.cu. Both add in the same order, so they agree to the bit.

float item(__global const float *matrix, int row, int rows, int column, int columns) {
    return row < rows && column < columns ? matrix[row * columns + column] : 0.0f;
}

__kernel void matmul(__global const float *a, __global const float *b, __global float *c,
                     int rows, int inner, int columns) {
    __local float left[TILE][TILE], right[TILE][TILE];
    const int i = get_local_id(1), j = get_local_id(0);
    const int row = get_global_id(1), column = get_global_id(0);

    float total = 0.0f;
    for (int tile = 0; tile * TILE < inner; tile++) {
        left[i][j] = item(a, row, rows, tile * TILE + j, inner);
        right[i][j] = item(b, tile * TILE + i, inner, column, columns);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) total += left[i][k] * right[k][j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < rows && column < columns) c[row * columns + column] = total;
}
