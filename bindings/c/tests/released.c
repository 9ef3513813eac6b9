// Runs the released manual's C block, with the declarations that the manual leaves out.

#include <tercet.h>

static const char SAXPY[] =
    "kernel void saxpy(float a, global const float *x, global float *y) {\n"
    "    y[get_global_id(0)] += a * x[get_global_id(0)];\n"
    "}\n";

int main(void) {
    float xs[] = {1, 2, 3, 4}, ys[] = {10, 20, 30, 40};
    tercet_runtime rt;
    tercet_kernel saxpy;
    tercet_buffer x, y;
#include "manual/c-1.c"
    return tercet_close(rt) || tercet_last_error() || ys[0] != 12 || ys[3] != 48;
}
