// A library that was built without fault injection runs launches, and injects nothing.

#include "check.h"

int main(void) {
    const char *source = "kernel void twice(global int *y) { y[get_global_id(0)] *= 2; }";
    int values[] = {1, 2, 3};
    tercet_runtime rt;
    tercet_kernel twice;
    tercet_buffer y;
    OK(tercet_open(NULL, &rt));
    FAILS(tercet_inject(rt, "bitflip:lane=1"), TERCET_UNSUPPORTED, "no fault injection");
    FAILS(tercet_clear_faults(rt), TERCET_UNSUPPORTED, "no fault injection");

    OK(tercet_kernel_new(rt, &(tercet_source){.name = "twice", .portable = source}, &twice));
    OK(tercet_buffer_new(rt, "y", "i32", 3, values, &y));
    tercet_arg arg = tercet_inout(y);
    OK(tercet_run(&(tercet_launch){.kernel = twice, .args = &arg, .arg_count = 1, .global = {3}}, NULL));
    OK(tercet_read(y, values, sizeof values));
    CHECK(values[0] == 2 && values[1] == 4 && values[2] == 6);
    return tercet_close(rt);
}
