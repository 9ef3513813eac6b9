// A complex FIR filter along each pulse. Its taps are the conjugate of the chirp that was sent, so
// a long, faint echo becomes one sharp peak at the target's range. Each work-item does one sample.

// Complex arrays arrive as pairs of floats.
__kernel void fir(__global const float *echoes, __constant float *taps, __global float *decibels) {
    int bin = get_global_id(0), bins = get_global_size(0), pulse = get_global_id(1);
    __global const float *samples = echoes + 2 * (pulse * bins + bin);

    float real = 0, imaginary = 0;
    for (int k = 0; k < min(TAPS, bins - bin); k++) {
        real += samples[2 * k] * taps[2 * k] - samples[2 * k + 1] * taps[2 * k + 1];
        imaginary += samples[2 * k] * taps[2 * k + 1] + samples[2 * k + 1] * taps[2 * k];
    }
    decibels[pulse * bins + bin] = 10 * log10(real * real + imaginary * imaginary);
}
