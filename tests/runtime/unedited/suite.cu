// Kernels with the habits of the public benchmark suites. suite.cl has the same ones.
#include "common.h"

__global__ void gemm(real *a, real *b, real *c, real alpha, int n) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if ((i < n) && (j < n))
        for (int k = 0; k < n; k++) c[i * n + j] += alpha * a[i * n + k] * b[k * n + j];
}

#define GLOBAL(axis) static_cast<int>(blockIdx.axis * blockDim.axis + threadIdx.axis)

static __global__ void laplace(const int *__restrict__ in, int *__restrict__ out, const int4 size) {
    const int3 p = make_int3(GLOBAL(x), GLOBAL(y), GLOBAL(z));
    if (min(p.x, min(p.y, p.z)) < 1 || p.x > size.x - 2 || p.y > size.y - 2 || p.z > size.z - 2) return;
    const int steps[] = {1, size.x, size.x * size.y}, at = p.z * steps[2] + p.y * steps[1] + p.x;
    int sum = 0;
    for (int step : steps) sum += __ldg(in + at - step) + __ldg(in + at + step) - 2 * in[at];
    out[at] = sum;
}

template <class T> struct SharedMemory {
    __device__ operator T *() {
        extern __shared__ __align__(16) unsigned char bytes[];
        return reinterpret_cast<T *>(bytes);
    }
};

extern "C" __global__ void reduce(const real *in, real *sums, const count_t n) {
    real *partial = SharedMemory<real>(), own = 0;
    for (count_t i = GLOBAL(x); i < n; i += gridDim.x * blockDim.x) own += in[i];
    for (count_t active = blockDim.x / 2; active > 0; active /= 2) {
        partial[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < active) own += partial[threadIdx.x + active];
        __syncthreads();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = own;
}

__host__ __device__ __forceinline__ int bin_of(unsigned char level) { return level % BINS; }

__global__ void __launch_bounds__(BLOCK) histogram(const uchar4 *pixels, count_t *bins) {
    __shared__ count_t own[BINS];
    if (threadIdx.x < BINS) own[threadIdx.x] = 0;
    __syncthreads();
    const uchar4 pixel = pixels[GLOBAL(x)];
    const unsigned char levels[] = {pixel.x, pixel.y, pixel.z, pixel.w};
#pragma unroll
    for (int i = 0; i < 4; i++) atomicAdd(&own[bin_of(levels[i])], 1);
    __syncthreads();
    if (threadIdx.x < BINS) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__global__ void edge_costs(Node *nodes, double *out, Settings settings) {
    const Node &node = nodes[GLOBAL(x)];
    out[GLOBAL(x)] = settings.sign * settings.scale * node.edges + settings.offset + node.first_edge;
}

__constant__ float WEIGHTS[3] = {0.25f, 0.5f, 0.25f};

inline __device__ float4 operator*(float a, float4 b) { return {a * b.x, a * b.y, a * b.z, a * b.w}; }
inline __device__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

__global__ void smooth(const float4 *in, float4 *out, const float *gains, float2 bias) {
    const int i = GLOBAL(x);
    float4 sum = make_float4(0, 0, 0, 0);
    for (int k = 0; k < 3; k++) sum = sum + WEIGHTS[k] * in[i + k];
    out[i] = gains[i & 1] * sum + make_float4(bias.x, bias.y, bias.x, bias.y);
}

__global__ void add(int *a, int *b, int *sum) { sum[GLOBAL(x)] = a[GLOBAL(x)] + b[GLOBAL(x)]; }
