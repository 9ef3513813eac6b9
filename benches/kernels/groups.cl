// Kernels as GPU programmers write them, for `native` lanes and for the PyOpenCL peer.

#define TILE 16
#define GROUP 256

// The product of two square matrices, a tile at a time.
__kernel void product(__global const float *a, __global const float *b, __global float *out, int n) {
    __local float left[TILE][TILE], right[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) total += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * n + column] = total;
}

// Each work-group's dot product, added up as a tree.
__kernel void reduction(__global const float *a, __global const float *b, __global float *out, int n) {
    __local float sums[GROUP];
    unsigned int member = get_local_id(0), at = get_global_id(0);
    sums[member] = at < n ? a[at] * b[at] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (unsigned int step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (member < step) sums[member] += sums[member + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (member == 0) out[get_group_id(0)] = sums[0];
}

// The running sums within each work-group.
__kernel void scan(__global const float *a, __global const float *b, __global float *out, int n) {
    __local float sums[GROUP];
    int member = get_local_id(0), at = get_global_id(0);
    sums[member] = at < n ? a[at] + b[at] : 0;
    for (int step = 1; step < get_local_size(0); step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        float earlier = member >= step ? sums[member - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[member] += earlier;
    }
    if (at < n) out[at] = sums[member];
}

// Sharpens a square picture with a 3 by 3 mask, and lays it over another by its alpha.
__kernel void filter(__global const float4 *a, __global const float4 *b, __global float4 *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float4 around = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            around += a[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
    float4 sharp = clamp(2.125f * a[y * n + x] - 0.125f * around, 0.0f, 1.0f), under = b[y * n + x];
    sharp.xyz = sharp.xyz * sharp.w + under.xyz * (1 - sharp.w);
    out[y * n + x] = sharp;
}
