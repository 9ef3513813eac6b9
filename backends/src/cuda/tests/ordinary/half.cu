#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

__global__ void k(const float *in, float *out, uint32_t n) {
    const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const half2 pair = __hmul2(__floats2half2_rn(in[2 * i], in[2 * i + 1]), __float2half2_rn(0.5f));
    out[i] = __low2float(pair) + __bfloat162float(__float2bfloat16(__high2float(pair)));
}
