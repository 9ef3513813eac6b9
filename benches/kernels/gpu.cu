// The kernels that Tercet and the CUDA peer both run. work.rs has their reference results.

__device__ void saxpy_quad(const float *x, const float *y, float *out, unsigned count) {
    unsigned at = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (at + 4 <= count) {
        float4 p = *(const float4 *)(x + at), q = *(const float4 *)(y + at);
        *(float4 *)(out + at) =
            make_float4(0.25f * p.x + q.x, 0.25f * p.y + q.y, 0.25f * p.z + q.z, 0.25f * p.w + q.w);
    } else {
        for (; at < count; at++) out[at] = 0.25f * x[at] + y[at];
    }
}

__global__ void saxpy(const float *x, const float *y, float *out, unsigned count) {
    saxpy_quad(x, y, out, count);
}

__global__ void chain(const float *x, float *y, unsigned count) { saxpy_quad(x, y, y, count); }

__global__ void churn(const float *x, const float *y, float *out, unsigned depth) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    float value = y[at], step = x[at];
#pragma unroll 32
    for (unsigned i = 0; i < depth; i++) value = value * 0.99999f + step;
    out[at] = value;
}

// Rows of 4096 cells, joined into a ring.
__global__ void stencil(const float *from, float *to, unsigned count) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    auto ahead = [=](unsigned by) { return from[at + by < count ? at + by : at + by - count]; };
    float around = ahead(1) + ahead(count - 1) + ahead(4096) + ahead(count - 4096);
    to[at] = 0.96f * from[at] + 0.01f * around;
}

// The matrix is 8192 by 8192.
__global__ void diagonal(float *matrix, unsigned offset) {
    unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    matrix[row * 8192 + (row + offset) % 8192] += 1.0f;
}
