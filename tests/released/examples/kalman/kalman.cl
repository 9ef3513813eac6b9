// A bank of Kalman filters, one for each work-item. Each follows a target at a nearly steady
// speed, from noisy readings of its position.

// The estimate, and its covariance.
typedef struct { float position, speed, pp, ps, ss; } Filter;

__kernel void track(__global Filter *filters, __global const float *readings,
                    __global float *positions, float dt) {
    int i = get_global_id(0);
    Filter f = filters[i];

    // Predict: move on by dt, and grow less sure.
    f.position += dt * f.speed;
    f.pp += dt * (2 * f.ps + dt * f.ss);
    f.ps += dt * f.ss;
    f.ss += dt * SPEED_NOISE;

    // Correct: weigh the reading against the prediction.
    float surprise = readings[i] - f.position;
    float position_gain = f.pp / (f.pp + READING_NOISE), speed_gain = f.ps / (f.pp + READING_NOISE);
    f.position += position_gain * surprise;
    f.speed += speed_gain * surprise;
    f.ss -= speed_gain * f.ps;
    f.ps -= position_gain * f.ps;
    f.pp -= position_gain * f.pp;

    filters[i] = f;
    positions[i] = f.position;
}
