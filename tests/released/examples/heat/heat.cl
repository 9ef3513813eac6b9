// One time step of the heat equation on a plate whose edges keep their temperature.

__kernel void heat(__global const float *before, __global float *after, float rate) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;

    int at = y * width + x;
    float around = before[at - 1] + before[at + 1] + before[at - width] + before[at + width];
    after[at] = before[at] + rate * (around - 4 * before[at]);
}
