// What only CUDA has: templates, namespaces, and its own headers.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

namespace sums {
template <typename T, unsigned int WIDTH> __global__ void by_tile(const T *in, T *out) {
    const auto tile = cg::tiled_partition<WIDTH>(cg::this_thread_block());
    const size_t i = cg::this_grid().thread_rank();
    T sum = in[i];
    for (int apart = tile.size() / 2; apart > 0; apart /= 2) sum += tile.shfl_down(sum, apart);
    if (tile.thread_rank() == 0) out[i / WIDTH] = sum;
}
} // namespace sums

__global__ void halve(const half2 *in, __half *out, float *wide) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const half2 halves = __hmul2(in[i], __float2half2_rn(0.5f));
    out[i] = __hadd(__low2half(halves), __high2half(halves));
    wide[i] = __half2float(out[i]);
}
