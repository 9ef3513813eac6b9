// Portable kernels, which run on the CPU, on CUDA and on OpenCL.

__kernel void ramp(__global float *x) {
    size_t i = get_global_id(0);
    x[i] = (float)i;
}

__kernel void saxpy(float a, __global const float *x, __global float *y) {
    size_t i = get_global_id(0);
    y[i] = a * x[i] + y[i];
}
