// Device code alone, with the C library's headers.
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>

#include <cuda.h>
#include "cuda_runtime.h"
#include "device_launch_parameters.h"

static_assert(sizeof(int64_t) == 8 && sizeof(uintptr_t) == 8 && (int8_t)-1 < 0, "");
static_assert(UINT32_MAX == 4294967295u && INT64_MIN < 0 && UINT64_C(1) << 63 > INT_MAX, "");
static_assert(FLT_EPSILON == 0x1p-23f && FLT_MIN == 0x1p-126f && DBL_EPSILON == 0x1p-52, "");

__global__ void k(const float *in, float *out, uint32_t n) {
    const std::size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    assert(in != NULL);
    if (i >= n) return;
    float most = -INFINITY;
    for (std::uint8_t at = 0; at < 4; at++) most = fmaxf(most, in[4 * i + at]);
    if (isnan(most) || most > FLT_MAX) printf("row %d has no maximum\n", (int)i);
    most = most < 0 ? NAN : std::sqrt(most) * (float)M_PI;
    memcpy(out + i, &most, sizeof most);
}
