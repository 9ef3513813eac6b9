// From a sensor's raw counts to an sRGB picture, in three kernels. Each work-item does one pixel.

// The sensor sees one colour at each pixel: red (0), green (1) or blue (2), in RGGB squares.
int colour_at(int x, int y) { return (x & 1) + (y & 1); }

__constant float WHITE_BALANCE[3] = {1.9f, 1.0f, 1.6f};

// Scales the counts so that black is 0 and white is 1 in every colour.
__kernel void level(__global const ushort *raw, __global float *mosaic, float black, float white) {
    int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
    float light = (raw[y * width + x] - black) / (white - black);
    mosaic[y * width + x] = light * WHITE_BALANCE[colour_at(x, y)];
}

// Gives each pixel all three colours. One that it lacks is the mean of the neighbours that have it.
__kernel void demosaic(__global const float *mosaic, __global float *linear) {
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);

    float sum[3] = {0}, count[3] = {0};
    for (int v = max(y - 1, 0); v <= min(y + 1, height - 1); v++) {
        for (int u = max(x - 1, 0); u <= min(x + 1, width - 1); u++) {
            sum[colour_at(u, v)] += mosaic[v * width + u];
            count[colour_at(u, v)] += 1;
        }
    }
    for (int colour = 0; colour < 3; colour++) {
        float value = colour == colour_at(x, y) ? mosaic[y * width + x] : sum[colour] / count[colour];
        linear[(y * width + x) * 3 + colour] = value;
    }
}

// The sRGB curve. A portable kernel's `pow` gives the same bits on every device.
__kernel void encode(__global const float *linear, __global uchar *picture) {
    int i = get_global_id(0);
    float light = linear[i];
    float level = light <= 0.0031308f ? 12.92f * light : 1.055f * pow(light, 1 / 2.4f) - 0.055f;
    picture[i] = convert_uchar_sat_rte(255 * level);
}
