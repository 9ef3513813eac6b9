// Computes y = 2x + y on three lanes, while a bit flips on one of them.

#include <stdio.h>
#include <stdlib.h>
#include <tercet.h>

static const char SAXPY[] =
    "__kernel void saxpy(float a, __global const float *x, __global float *y) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] = a * x[i] + y[i];\n"
    "}\n";

static void check(tercet_status status) {
    if (status == TERCET_OK) return;
    const tercet_error *error = tercet_last_error();
    fprintf(stderr, "%s (blame: %s, guarantee: %s): %s\n", error->kind_name, error->blame_name,
            error->guarantee_name, error->message);
    exit(1);
}

int main(void) {
    float xs[] = {1, 2, 3, 4}, ys[] = {10, 20, 30, 40};
    tercet_runtime rt;
    tercet_kernel saxpy;
    tercet_buffer x, y;
    check(tercet_open(NULL, &rt));
    check(tercet_kernel_new(rt, &(tercet_source){.name = "saxpy", .portable = SAXPY}, &saxpy));
    check(tercet_buffer_new(rt, "x", "f32", 4, xs, &x));
    check(tercet_buffer_new(rt, "y", "f32", 4, ys, &y));
    check(tercet_inject(rt, "bitflip:lane=1"));

    tercet_arg args[] = {tercet_f32(2), tercet_in(x), tercet_inout(y)};
    tercet_launch launch = {.kernel = saxpy, .args = args, .arg_count = 3, .global = {4}};
    tercet_receipt receipt;
    char *json;
    check(tercet_run(&launch, &receipt));
    check(tercet_read(y, ys, sizeof ys));
    check(tercet_receipt_json(receipt, &json));
    printf("y = %g %g %g %g\n%s\n", ys[0], ys[1], ys[2], ys[3], json);

    free(json);
    tercet_receipt_free(receipt);
    tercet_buffer_free(x);
    tercet_buffer_free(y);
    tercet_kernel_free(saxpy);
    tercet_close(rt);
    return 0;
}
