/* args[i] points to argument i; range holds the global sizes, the local sizes and the groups. */
void saxpy(void *const *args, const uint64_t range[3][3], uint64_t first, uint64_t last) {
    float a = *(float *)args[0], *x = *(float **)args[1], *y = *(float **)args[2];
    for (uint64_t i = first; i < last; i++) y[i] += a * x[i];
}
