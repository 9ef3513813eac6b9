// Each function of the header, used well and used badly.

#include "check.h"
#include <sys/wait.h>
#include <unistd.h>

#define INVALID(call, words) FAILS(call, TERCET_INVALID_INPUT, words)

static const char ADD[] = "kernel void add(global const int *x, global int *y, int n) {"
                          " size_t i = get_global_id(0); y[i] += x[i] + n; }";
static const tercet_options OPTIONS = {.devices = "native", .stateless = true};
static tercet_runtime rt;
static tercet_kernel add;
static tercet_buffer x, y;

static tercet_status run_add(tercet_buffer from, tercet_arg n) {
    tercet_arg args[] = {tercet_in(from), tercet_inout(y), n};
    return tercet_run(&(tercet_launch){.kernel = add, .args = args, .arg_count = 3, .global = {2}}, NULL);
}

static bool y_is(int first, int second) {
    int found[2];
    return !tercet_read(y, found, sizeof found) && found[0] == first && found[1] == second;
}

static void bad_handles_and_pointers_are_errors(void) {
    tercet_buffer stale, fresh = x;
    OK(tercet_buffer_new(rt, "stale", "i32", 2, NULL, &stale));
    OK(tercet_buffer_free(stale));
    INVALID(tercet_buffer_free(stale), "was freed");
    INVALID(run_add(stale, tercet_i32(0)), "was freed");
    INVALID(run_add((tercet_buffer){0}, tercet_i32(0)), "is null");
    INVALID(run_add((tercet_buffer){add.id}, tercet_i32(0)), "not a valid handle");
    INVALID(tercet_settle((tercet_runtime){0}), "is null");
    OK(tercet_buffer_free((tercet_buffer){0}));

    INVALID(tercet_buffer_new(rt, "b", "float", 2, NULL, &fresh), "f32");
    CHECK(fresh.id == 0);
    INVALID(tercet_buffer_new(rt, "b", "f64", SIZE_MAX, "", &fresh), "long");
    INVALID(tercet_buffer_new(rt, "\xff", "i32", 2, NULL, &fresh), "UTF-8");
    INVALID(tercet_open(&OPTIONS, NULL), "`out` is NULL");
    INVALID(tercet_kernel_new(rt, NULL, &(tercet_kernel){0}), "`source` is NULL");
    INVALID(tercet_run(NULL, NULL), "`launch` is NULL");
    INVALID(tercet_run(&(tercet_launch){.kernel = add, .arg_count = 3, .global = {2}}, NULL), "`args`");
    INVALID(tercet_run(&(tercet_launch){.kernel = add, .global = {2, 2}}, NULL), "`dims`");
    INVALID(tercet_run_sequence(&(tercet_sequence){0}, NULL), "at least one");
    INVALID(tercet_write(y, NULL, 8), "`data` is NULL");
    FAILS(tercet_cycle_write((tercet_cycle){0}, y, (int[]){1, 1}, 8, (uint8_t[32]){0}), TERCET_MISMATCH, "producer");
    INVALID(tercet_read(y, &(int){0}, sizeof(int)), "has 8 bytes");
    INVALID(run_add(x, (tercet_arg){0}), "not a kind of argument");
    INVALID(run_add(x, tercet_f32(1)), "but got f32");
    CHECK(tercet_last_error()->step == 0 && tercet_last_error()->argument == 2);
    tercet_arg bound[] = {tercet_symbol("gain", tercet_in(x)), tercet_in(x), tercet_inout(y), tercet_i32(1)};
    INVALID(tercet_run(&(tercet_launch){.kernel = add, .args = bound, .arg_count = 4, .global = {2}}, NULL),
            "`gain` is not one of the kernel's variables");
    CHECK(y_is(0, 0));
}

static void a_sequence_with_names_scratch_and_iterations(void) {
    tercet_buffer work;
    OK(tercet_scratch_new(rt, "work", "i32", 2, &work));
    tercet_arg first[] = {tercet_in(x), tercet_out(work), tercet_iteration("i32")};
    tercet_arg second[] = {tercet_named("n", tercet_i32(-100)), tercet_named("y", tercet_inout(y)),
                           tercet_named("x", tercet_in(work))};
    tercet_launch launches[] = {{.kernel = add, .args = first, .arg_count = 3, .grid = {1}, .block = {2}},
                                {.kernel = add, .args = second, .arg_count = 3, .global = {2}}};
    tercet_receipt receipt;
    bool routine;
    OK(tercet_check(&launches[0]));
    OK(tercet_run_sequence(&(tercet_sequence){launches, 2, .repeat = 2, .first_iteration = 10}, &receipt));
    OK(tercet_receipt_is_routine(receipt, &routine));
    bool settled = false;
    OK(tercet_receipt_is_settled(receipt, &settled));
    CHECK(settled);
    CHECK(routine && y_is(2 + 21 - 200, 4 + 21 - 200));
    INVALID(tercet_read(work, (int[2]){0}, 8), "scratch");
    OK(tercet_receipt_free(receipt));
    OK(tercet_buffer_free(work));
}

static void a_comment_in_shift_jis_swallows_no_line(void) {
    tercet_source source = {.name = "k", .portable = "kernel void k(global int *y) { // \x94\x5c\n y[0] = 7;\n}"};
    tercet_buffer to;
    int32_t found;
    OK(tercet_buffer_new(rt, "to", "i32", 1, NULL, &to));
    tercet_arg args[] = {tercet_out(to)};
    tercet_launch launch = {.args = args, .arg_count = 1, .global = {1}};
    OK(tercet_kernel_new(rt, &source, &launch.kernel));
    OK(tercet_run(&launch, NULL));
    OK(tercet_read(to, &found, sizeof found));
    CHECK(found == 7);
    OK(tercet_kernel_free(launch.kernel));
    OK(tercet_buffer_free(to));
}

static void headers_come_from_include_folders(void) {
    CHECK(!system("mkdir -p headers && echo '#define SEVEN 7' > headers/seven.h"));
    tercet_form folder = {.kind = "include", .path = "headers"};
    tercet_source source = {.name = "k", .forms = &folder, .form_count = 1,
                            .portable = "#include <seven.h>\nkernel void k(global int *y) { y[0] = SEVEN; }"};
    tercet_launch launch = {.args = (tercet_arg[]){tercet_inout(y)}, .arg_count = 1, .global = {1}};
    OK(tercet_kernel_new(rt, &source, &launch.kernel));
    OK(tercet_run(&launch, NULL));
    CHECK(y_is(7, 0));
    OK(tercet_kernel_free(launch.kernel));
    folder.path = "absent";
    INVALID(tercet_kernel_new(rt, &source, &launch.kernel), "absent, which is not a folder");
    folder.path = NULL;
    INVALID(tercet_kernel_new(rt, &source, &launch.kernel), "`path`");
}

static void a_kernel_says_why_it_is_not_on_the_gpu(void) {
    tercet_runtime jetson;
    tercet_kernel kernel;
    char *why;
    OK(tercet_kernel_cpu_fallback(add, &why));
    CHECK(!*why);
    free(why);
    CHECK(!system("mkdir -p jetson/etc && touch jetson/etc/nv_tegra_release"));
    CHECK(!setenv("TERCET_SYSROOT", "jetson", 1) && !setenv("CUDA_VISIBLE_DEVICES", "", 1));
    OK(tercet_open(&(tercet_options){.devices = "cuda,native", .stateless = true}, &jetson));
    CHECK(!unsetenv("TERCET_SYSROOT"));
    OK(tercet_kernel_new(jetson, &(tercet_source){.name = "add", .portable = ADD}, &kernel));
    OK(tercet_kernel_cpu_fallback(kernel, &why));
    CHECK(strstr(why, "the NVIDIA GPU cannot be used (cuda: "));
    free(why);
    OK(tercet_kernel_free(kernel));
    OK(tercet_close(jetson));
}

static void a_cycle_ends_a_slow_launch(void) {
    tercet_arg args[] = {tercet_in(x), tercet_inout(y), tercet_i32(0)};
    tercet_sequence sequence = {&(tercet_launch){add, args, 3, .global = {2}}, .launch_count = 1};
    uint64_t fired;
    char *json;
    OK(tercet_inject(rt, "slow:lane=all,ms=1500"));
    OK(tercet_cycle_begin(rt, 500 * 1000 * 1000, &sequence.cycle));
    CHECK(tercet_run_sequence(&sequence, NULL) == TERCET_TIMEOUT);
    OK(tercet_receipt_json(tercet_last_error()->receipt, &json));
    OK(tercet_fault_fired(rt, 0, &fired));
    CHECK(strstr(json, "\"late\"") && fired == 3 && y_is(0, 0));
    free(json);
    OK(tercet_cycle_free(sequence.cycle));
    OK(tercet_clear_faults(rt));
}

static void a_struct_a_file_and_a_tolerance(void) {
    struct { int32_t tag; float value; } pair = {7, 1.5f}, found;
    const char *text = "typedef struct { int tag; float value; } Pair;"
                       "kernel void k(Pair given, global Pair *to) { *to = given; to->value *= BY; }";
    FILE *file = fopen("pair.cl", "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
    tercet_source source = {.name = "pair", .entry = "k", .defines = (const char *[]){"BY=2", NULL},
                            .forms = &(tercet_form){"portable", .path = "pair.cl"}, .form_count = 1, .ulp = 4,
                            .device_floats = true};
    tercet_buffer to;
    tercet_receipt receipt;
    char *json;
    OK(tercet_buffer_new(rt, "to", "struct8", 1, NULL, &to));
    OK(tercet_buffer_set_fields(to, (tercet_field[]){{"i32", 0, 1}, {"f32", 4, 1}}, 2));
    tercet_arg args[] = {tercet_struct(&pair, sizeof pair), tercet_out(to)};
    tercet_launch launch = {.args = args, .arg_count = 2, .global = {1}};
    OK(tercet_kernel_new(rt, &source, &launch.kernel));
    OK(tercet_run(&launch, &receipt));
    OK(tercet_read(to, &found, sizeof found));
    OK(tercet_receipt_json(receipt, &json));
    CHECK(found.tag == 7 && found.value == 3 && strstr(json, "\"tolerant\":true"));
    CHECK(strstr(json, "\"device_floats\":true"));
    free(json);
    OK(tercet_receipt_free(receipt));
    OK(tercet_buffer_set_fields(to, (tercet_field[]){{"f32", 0, 1}, {"i32", 4, 1}}, 2));
    INVALID(tercet_check(&launch), "`tag` as i32 at byte 0, and `to` has f32");
    OK(tercet_buffer_free(to));
    OK(tercet_buffer_new(rt, "to", "u8", 24, NULL, &to));
    args[1] = tercet_out(to);
    OK(tercet_buffer_set_shape(to, (uint64_t[]){3, 8}, 2));
    OK(tercet_check(&launch));
    OK(tercet_buffer_set_shape(to, (uint64_t[]){4, 6}, 2));
    INVALID(tercet_check(&launch), "shape [4, 6]");
    INVALID(tercet_buffer_set_shape(to, (uint64_t[]){5, 5}, 2), "24 bytes");
    OK(tercet_kernel_free(launch.kernel));
    OK(tercet_buffer_free(to));
    source.needs = (const char *[]){"sub_groups", NULL};
    FAILS(tercet_kernel_new(rt, &source, &launch.kernel), TERCET_UNSUPPORTED, "sub_groups");
    source.forms = &(tercet_form){"image", .data = "junk", .size = 4};
    INVALID(tercet_kernel_new(rt, &source, &launch.kernel), "image");
}

static void devices_and_health(void) {
    char *devices, *health, *metrics;
    uint64_t groups;
    OK(tercet_devices_json(rt, &devices));
    OK(tercet_health(rt, "cpu/native/0", &health));
    OK(tercet_metrics(rt, &metrics));
    OK(tercet_concurrent_groups(add, 1, 0, &groups));
    CHECK(strstr(devices, "\"id\":\"cpu\"") && strstr("healthy unknown suspect", health));
    CHECK(strstr(metrics, "tercet_launches") && groups > 0);
    free(devices), free(health), free(metrics);
    FAILS(tercet_release(rt, "gpu:none"), TERCET_NO_DEVICE, "gpu:none");
}

static void a_forked_child_is_refused_and_harms_nothing(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        INVALID(run_add(x, tercet_i32(0)), "forked");
        CHECK(!tercet_buffer_free(x) && !tercet_buffer_free(y) && !tercet_kernel_free(add));
        _exit(tercet_close(rt));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(run_add(x, tercet_i32(5)));
    CHECK(y_is(6, 7));
}

// A worker of the static library is this program, and must not run its constructors.
__attribute__((constructor)) static void count_starts(void) {
    FILE *starts = fopen("starts", "a");
    CHECK(starts && fputc('.', starts) != EOF && !fclose(starts));
}

int main(void) {
    CHECK(!tercet_last_error() && *tercet_version());
    OK(tercet_open(&OPTIONS, &rt));
    OK(tercet_kernel_new(rt, &(tercet_source){.name = "add", .portable = ADD}, &add));
    OK(tercet_buffer_new(rt, "x", "i32", 2, (int[]){1, 2}, &x));
    OK(tercet_buffer_new(rt, "y", "i32", 2, NULL, &y));
    void (*const tests[])(void) = {
        bad_handles_and_pointers_are_errors, a_sequence_with_names_scratch_and_iterations,
        a_struct_a_file_and_a_tolerance, devices_and_health, a_comment_in_shift_jis_swallows_no_line,
        a_forked_child_is_refused_and_harms_nothing, headers_come_from_include_folders,
        a_kernel_says_why_it_is_not_on_the_gpu, a_cycle_ends_a_slow_launch};
    for (size_t i = 0; i < COUNT(tests); i++) {
        OK(tercet_write(y, (int[2]){0}, 8));
        tests[i]();
    }
    OK(tercet_close(rt));
    INVALID(tercet_close(rt), "was freed");
    FAILS(run_add(x, tercet_i32(0)), TERCET_CANCELLED, "shut down");
    CHECK(!tercet_buffer_free(x) && !tercet_buffer_free(y) && !tercet_kernel_free(add));
    return 0;
}
