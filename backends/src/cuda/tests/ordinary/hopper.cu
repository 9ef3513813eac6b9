// An instruction that only sm_90a has.
__global__ void k(const float *in, float *out, unsigned n) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    if (threadIdx.x < n) out[threadIdx.x] = in[threadIdx.x];
}
