// A library's file: no `main` and no launch, but all of CUB, and C++ that only a host has.
#include <cub/cub.cuh>
#include <string>

std::string describe() { return "sums of blocks"; }

__global__ void k(const float *in, float *out, unsigned n) {
    using Scan = cub::BlockScan<float, 128>;
    __shared__ typename Scan::TempStorage storage;
    const unsigned i = blockIdx.x * 128 + threadIdx.x;
    float sum = i < n ? in[i] : 0.0f;
    Scan(storage).InclusiveSum(sum, sum);
    if (i < n) out[i] = sum;
}
