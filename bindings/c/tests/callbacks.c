// Listeners and acceptance checks.

#include "check.h"
#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

static const char ADD[] = "kernel void add(global int *y, int n) { y[get_global_id(0)] += n; }";
static tercet_runtime rt;
static tercet_kernel add;
static tercet_buffer y, unused;

static void open_runtime(tercet_options options) {
    options.devices = "native";
    OK(tercet_open(&options, &rt));
    OK(tercet_kernel_new(rt, &(tercet_source){.name = "add", .portable = ADD}, &add));
    OK(tercet_buffer_new(rt, "y", "i32", 2, NULL, &y));
    OK(tercet_buffer_new(rt, "unused", "i32", 2, NULL, &unused));
}

static void close_runtime(void) {
    CHECK(!tercet_close(rt) && !tercet_kernel_free(add));
    CHECK(!tercet_buffer_free(y) && !tercet_buffer_free(unused));
}

static tercet_status run_add(int n, const tercet_arg *check) {
    tercet_arg args[] = {tercet_inout(y), tercet_i32(n), check ? *check : (tercet_arg){0}};
    tercet_launch launch = {.kernel = add, .args = args, .arg_count = check ? 3 : 2, .global = {2}};
    return tercet_run(&launch, NULL);
}

static int y_now(void) {
    int found[2];
    OK(tercet_read(y, found, sizeof found));
    return found[1];
}

typedef struct {
    tercet_buffer buffer;
    int most;
    unsigned delay_us;
} limit;

static atomic_int checks_ended;

static tercet_text within(const tercet_outputs *outputs, const void *context) {
    const limit *rule = context;
    usleep(rule->delay_us);
    const void *data;
    size_t size;
    tercet_text refusal = NULL;
    if (tercet_output(outputs, rule->buffer, &data, &size)) refusal = tercet_last_error()->message;
    else if (size != 8 || ((const int *)data)[1] > rule->most) refusal = "y is too large";
    checks_ended++;
    return refusal;
}

static void a_refused_result_is_not_committed(void) {
    open_runtime((tercet_options){.stateless = true});
    limit rule = {y, 5, 0};
    tercet_arg check = tercet_accept(within, &rule, sizeof rule);
    OK(run_add(3, &check));
    FAILS(run_add(3, &check), TERCET_KERNEL_REPORTED, "y is too large");
    CHECK(tercet_last_error()->guarantee == TERCET_GUARANTEE_STRONG && y_now() == 3);

    // Only the second launch of the sequence takes y past the limit.
    tercet_arg args[] = {check, tercet_inout(y), tercet_i32(2)};
    tercet_launch launches[] = {{.kernel = add, .args = args, .arg_count = 3, .global = {2}},
                                {.kernel = add, .args = args + 1, .arg_count = 2, .global = {2}}};
    int found[2] = {-1, -1};
    tercet_read_item read = {y, found, sizeof found};
    tercet_sequence both = {.launches = launches, .launch_count = 2};
    FAILS(tercet_transact(&both, NULL, 0, &read, 1, NULL), TERCET_KERNEL_REPORTED, "too large");
    CHECK(found[1] == -1 && y_now() == 3);

    rule.buffer = unused;
    FAILS(run_add(0, &check), TERCET_KERNEL_REPORTED, "does not write this buffer");
    check = tercet_accept(within, &rule, 0);
    FAILS(run_add(0, &check), TERCET_INVALID_INPUT, "give the context's size");
    check = tercet_accept(NULL, NULL, 0);
    FAILS(run_add(0, &check), TERCET_INVALID_INPUT, "`check` is NULL");
    close_runtime();
}

static void a_check_that_overruns_keeps_its_context(void) {
    open_runtime((tercet_options){.stateless = true});
    OK(run_add(0, NULL));
    limit *rule = malloc(sizeof *rule);
    *rule = (limit){y, 5, 2000000};
    tercet_arg args[] = {tercet_inout(y), tercet_i32(1), tercet_accept(within, rule, sizeof *rule)};
    tercet_launch launch = {.kernel = add, .args = args, .arg_count = 3, .global = {2}};
    tercet_sequence sequence = {.launches = &launch, .launch_count = 1};
    OK(tercet_cycle_begin(rt, 1000000000, &sequence.cycle));
    checks_ended = 0;
    FAILS(tercet_run_sequence(&sequence, NULL), TERCET_TIMEOUT, "acceptance check");
    free(rule);
    while (!checks_ended) usleep(1000);
    CHECK(y_now() == 0 && !tercet_cycle_free(sequence.cycle));
    close_runtime();
}

static char heard[8192];

static void note(const tercet_event *event, void *context) {
    char *text = context;
    size_t used = strlen(text);
    snprintf(text + used, sizeof heard - used, "%d %s %s\n", event->level, event->name, event->json);
}

// Stands in for the C library's, so that the test writes to no real log.
void syslog(int priority, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(heard + sprintf(heard, "<%d>", priority), sizeof heard - 16, format, args);
    va_end(args);
}

static void a_listener_hears_of_a_quarantine_and_of_it_again_after_a_restart(void) {
    tercet_options options = {.state = "listener-state", .policy_toml = "quarantine.strikes = 1",
                              .listener = note, .listener_context = heard};
    open_runtime(options);
    OK(tercet_inject(rt, "bitflip:lane=1,persistent=true"));
    OK(run_add(1, NULL));
    OK(tercet_settle(rt));
    CHECK(strstr(heard, "4 quarantined {") && strstr(heard, "\"id\":\"cpu/native/1\""));
    close_runtime();

    options.listener = tercet_log_to_syslog;
    open_runtime(options);
    close_runtime();
    CHECK(strstr(heard, "<4>tercet: degraded: cpu/native/1 is out of service since") == heard);

    // The script looks for this line.
    options.listener = tercet_log_to_stderr;
    open_runtime(options);
    close_runtime();
}

static void count_slowly(const tercet_event *event, void *count) {
    (void)event;
    usleep(200000);
    ++*(int *)count;
}

static void a_slow_listener_is_not_called_after_the_close(void) {
    int *count = calloc(1, sizeof *count);
    open_runtime((tercet_options){.stateless = true, .listener = count_slowly, .listener_context = count});
    OK(tercet_inject(rt, "bitflip:lane=1,persistent=true"));
    for (int launch = 0; launch < 3; launch++) OK(run_add(1, NULL));
    OK(tercet_settle(rt));
    close_runtime();
    CHECK(*count > 0);
    // The sanitizer ends the program if the listener touches this again.
    free(count);
    usleep(500000);
}

int main(void) {
    a_refused_result_is_not_committed();
    a_check_that_overruns_keeps_its_context();
    a_listener_hears_of_a_quarantine_and_of_it_again_after_a_restart();
    a_slow_listener_is_not_called_after_the_close();
    return 0;
}
