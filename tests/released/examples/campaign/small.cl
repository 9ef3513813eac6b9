// Small kernels of different shapes, over a square picture of SIDE by SIDE bytes.
#define SIDE 32

// Many work-items add to the same words.
__kernel void histogram(__global const uchar *picture, __global uint *bins) {
    atomic_add(&bins[picture[get_global_id(0)]], 1u);
}

// Each output is a sum over two rows.
__kernel void gram(__global const uchar *picture, __global float *products) {
    size_t column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int k = 0; k < SIDE; k++)
        sum += (float)picture[row * SIDE + k] * (float)picture[column * SIDE + k];
    products[row * SIDE + column] = sum / 65025.0f;
}

// A filter's state, updated in place.
__kernel void track(__global const uchar *picture, __global float *level, float gain) {
    size_t i = get_global_id(0);
    level[i] += gain * ((float)picture[i] - level[i]);
}

// One step of heat flow along a ring, with the picture as its source.
__kernel void diffuse(__global const uchar *picture, __global const float *from,
                      __global float *to) {
    size_t i = get_global_id(0), n = SIDE * SIDE;
    to[i] = 0.25f * (from[(i + n - 1) % n] + from[(i + 1) % n]) + 0.5f * from[i] + (float)picture[i];
}
