/* Kernels with the habits of the public benchmark suites. suite.cu has the same ones. */
#if defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#elif defined(cl_amd_fp64)
#pragma OPENCL EXTENSION cl_amd_fp64 : enable
#endif
#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable
#include "common.h"

__kernel void gemm(__global real *a, __global real *b, __global real *c, real alpha, int n) {
    int j = get_global_id(0), i = get_global_id(1);
    if ((i < n) && (j < n))
        for (int k = 0; k < n; k++) c[i * n + j] += alpha * a[i * n + k] * b[k * n + j];
}

__kernel void laplace(__global const int *restrict in, __global int *restrict out, const int4 size) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x < 1 || y < 1 || z < 1 || x > size.x - 2 || y > size.y - 2 || z > size.z - 2) return;
    int row = size.x, plane = size.x * size.y, at = z * plane + y * row + x;
    out[at] = in[at - 1] + in[at + 1] + in[at - row] + in[at + row] + in[at - plane] + in[at + plane] - 6 * in[at];
}

__kernel void reduce(__global const real *in, __global real *sums, __local real *partial, const count_t n) {
    const count_t lane = get_local_id(0);
    partial[lane] = 0;
    for (count_t i = get_global_id(0); i < n; i += get_global_size(0)) partial[lane] += in[i];
    for (count_t half_size = get_local_size(0) / 2; half_size > 0; half_size >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < half_size) partial[lane] += partial[lane + half_size];
    }
    if (lane == 0) sums[get_group_id(0)] = partial[0];
}

__kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1)))
void histogram(__global const uchar4 *pixels, __global count_t *bins) {
    __local count_t own[BINS];
    const size_t lane = get_local_id(0);
    if (lane < BINS) own[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint4 bin = convert_uint4(pixels[get_global_id(0)]) % BINS;
    atomic_inc(own + bin.s0), atomic_inc(own + bin.s1), atomic_inc(own + bin.s2), atomic_inc(own + bin.s3);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < BINS) atomic_add(bins + lane, own[lane]);
}

__kernel void edge_costs(__global Node *nodes, __global double *out, Settings settings) {
    const Node node = nodes[get_global_id(0)];
    out[get_global_id(0)] = settings.sign * settings.scale * node.edges + settings.offset + node.first_edge;
}

__constant float WEIGHTS[3] = {0.25f, 0.5f, 0.25f};

__kernel void smooth(__global const float4 *in, __global float4 *out, __constant float *gains, float2 bias) {
    const int i = get_global_id(0);
    const float4 sum = WEIGHTS[0] * in[i] + WEIGHTS[1] * in[i + 1] + WEIGHTS[2] * in[i + 2];
    out[i] = sum * gains[i & 1] + bias.xyxy;
}

__kernel void add(__global int *a, __global int *b, __global int *sum) {
    const size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}
