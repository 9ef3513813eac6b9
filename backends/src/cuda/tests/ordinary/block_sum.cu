#include <cub/block/block_reduce.cuh>
#include <stdint.h>

__global__ void k(const float *in, float *out, uint32_t n) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ typename Reduce::TempStorage storage;
    const uint32_t i = blockIdx.x * 128 + threadIdx.x;
    const float sum = Reduce(storage).Sum(i < n ? in[i] : 0.0f);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
