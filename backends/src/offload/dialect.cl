// The few words in which CUDA C++ and OpenCL C 1.2 differ.

#ifdef __CUDACC_RTC__
typedef unsigned char uchar;
typedef unsigned int uint;
#define ulong unsigned long long
// Room for four work-groups on a multiprocessor hides the loads' latency.
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP, 4)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define LOCAL
#define ITEM threadIdx.x
#define GROUP_ID blockIdx.x
#define BARRIER() __syncthreads()
// For the 32 work-items of one warp.
#define WARP_BARRIER() __syncwarp()
// The host polls the result buffer while the kernel runs.
#define FENCE_FOR_HOST() __threadfence_system()
#define QUAD(x, y, z, w) make_uint4(x, y, z, w)
#define ROTATE_RIGHT(x, bits) __funnelshift_r(x, x, bits)
#define AS_FLOAT(bits) __uint_as_float(bits)
#define AS_DOUBLE(bits) __longlong_as_double(bits)
// OpenCL's functions, for the known-answer test's kernel.
#define as_uint(x) __float_as_uint(x)
#define as_ulong(x) ((ulong)__double_as_longlong(x))
#define as_float(bits) AS_FLOAT(bits)
#define as_double(bits) AS_DOUBLE(bits)
#define rotate(x, bits) __funnelshift_l(x, x, bits)
#define mul_hi(a, b) __umulhi(a, b)
#define popcount(x) ((uint)__popc(x))
#define atomic_add(to, x) atomicAdd(to, x)
#else
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define LOCAL __local
#define ITEM ((uint)get_local_id(0))
#define GROUP_ID ((uint)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define WARP_BARRIER() BARRIER()
// The host reads the result buffer only after the kernel has ended.
#define FENCE_FOR_HOST()
#define QUAD(x, y, z, w) ((uint4)(x, y, z, w))
#define ROTATE_RIGHT(x, bits) rotate(x, 32u - bits)
#define AS_FLOAT(bits) as_float(bits)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define AS_DOUBLE(bits) as_double(bits)
#endif
#endif

// On NVIDIA's chips a sum of three competes with xors and rotations for one unit, while sums of
// two can go to the idle multiplier. `one` is 1, which the compiler cannot know, so it cannot
// merge this sum with the next.
FUNCTION uint add(uint a, uint b, uint one) {
#if defined(__CUDACC_RTC__) || defined(__NV_CL_C_VERSION)
    uint sum;
    asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(one), "r"(b));
    return sum;
#else
    return a + b;
#endif
}
