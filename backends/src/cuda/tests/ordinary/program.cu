// A whole program, as a tutorial or a benchmark has it.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <vector>

#define CHECK(call) check((call), __LINE__)

static void check(cudaError_t status, int line) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(status));
    exit(EXIT_FAILURE);
}

__global__ void k(const float *in, float *out, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = std::min(in[i], std::numeric_limits<float>::max());
}

int main() {
    std::vector<float> host(1024, 1.0f);
    float *device;
    CHECK(cudaMalloc(&device, host.size() * sizeof(float)));
    CHECK(cudaMemcpy(device, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice));
    cudaProfilerStart();
    k<<<4, 256>>>(device, device, host.size());
    CHECK(cudaDeviceSynchronize());
    std::cout << "done" << std::endl;
}
