// The kernels that `native` lanes and the PyOpenCL peer both run.

__kernel void saxpy(__global const float *x, __global const float *y, __global float *out) {
    size_t at = get_global_id(0);
    out[at] = 0.25f * x[at] + y[at];
}

__kernel void chain(__global const float *x, __global float *y) {
    size_t at = get_global_id(0);
    y[at] = 0.25f * x[at] + y[at];
}

__kernel void churn(__global const float *x, __global const float *y, __global float *out,
                    uint depth) {
    size_t at = get_global_id(0);
    float value = y[at];
    for (uint i = 0; i < depth; i++) value = value * 0.99999f + x[at];
    out[at] = value;
}
