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

// The mean of 5 by 5 pixels. The border stays zero.
__kernel void blur(__global const float *image, __global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    if (x < 2 || x >= width - 2 || y < 2 || y >= height - 2) return;
    float sum = 0;
    for (int down = -2; down <= 2; down++)
        for (int across = -2; across <= 2; across++) sum += image[(y + down) * width + x + across];
    out[y * width + x] = 0.04f * sum;
}
