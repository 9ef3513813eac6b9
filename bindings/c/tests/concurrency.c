// Launches in flight, priorities and transactions.

#include "check.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define INVALID(call, words) FAILS(call, TERCET_INVALID_INPUT, words)

// It appends a digit to `y`, so `y` shows which launches committed and in what order.
static const char APPEND[] = "kernel void append(global const int *x, global int *y, int n, global uint *status) {"
                             " *y = *y * 10 + *x + n; if (*x + n > 9) *status = 7; }";
static tercet_runtime rt;
static tercet_buffer x, y;
static tercet_arg args[4];
static tercet_launch launch;
static tercet_sequence sequence;

static int value(tercet_buffer buffer) {
    int found;
    OK(tercet_read(buffer, &found, sizeof found));
    return found;
}

static tercet_pending submit(int digit) {
    tercet_pending pending;
    args[2] = tercet_i32(digit);
    OK(tercet_submit(&launch, &pending));
    return pending;
}

static bool is_done(tercet_pending pending) {
    bool done;
    OK(tercet_pending_is_done(pending, &done));
    return done;
}

// Writes `digit` to `x`, appends it, and reads `y`.
static tercet_status transact(int digit, int *to) {
    tercet_write_item write = {x, &digit, sizeof digit, NULL};
    return tercet_transact(&sequence, &write, 1, &(tercet_read_item){y, to, sizeof *to}, 1, NULL);
}

static void launches_take_effect_in_order_and_fail_at_the_wait(void) {
    tercet_pending pending[] = {submit(1), submit(2), submit(10), submit(3)};
    for (int again = 0; again < 2; again++) {
        tercet_receipt receipt;
        OK(tercet_pending_wait(pending[3], &receipt));
        OK(tercet_receipt_is_routine(receipt, &(bool){0}));
        OK(tercet_receipt_free(receipt));
        CHECK(tercet_pending_wait(pending[2], &receipt) == TERCET_KERNEL_REPORTED);
        CHECK(tercet_last_error()->code == 7 && receipt.id == 0);
    }
    for (size_t i = 0; i < COUNT(pending); i++) {
        CHECK(is_done(pending[i]));
        OK(tercet_pending_cancel(pending[i]));
        CHECK((tercet_pending_wait(pending[i], NULL) == TERCET_OK) == (i != 2));
        OK(tercet_pending_free(pending[i]));
    }
    CHECK(value(y) == 123);
    INVALID(tercet_pending_wait(pending[0], NULL), "was freed");
    INVALID(tercet_submit(NULL, &pending[0]), "`launch` is NULL");
    INVALID(tercet_submit(&launch, NULL), "`out` is NULL");
    CHECK(pending[0].id == 0 && value(y) == 123);
}

static void a_launch_outlives_its_handles(void) {
    tercet_pending pending;
    args[2] = tercet_i32(4);
    sequence.repeat = 3;
    OK(tercet_inject(rt, "slow:lane=all"));
    OK(tercet_submit_sequence(&sequence, &pending));
    OK(tercet_pending_free(pending));
    pending = submit(5);
    OK(tercet_buffer_free(x));
    OK(tercet_kernel_free(launch.kernel));
    x.id = launch.kernel.id = 0;
    while (!is_done(pending)) usleep(1000);
    OK(tercet_pending_free(pending));
    CHECK(value(y) == 4445);
}

static void *wait_to_be_cancelled(void *pending) {
    CHECK(tercet_pending_wait(*(tercet_pending *)pending, NULL) == TERCET_CANCELLED);
    return NULL;
}

static void a_launch_is_cancelled_while_threads_wait(void) {
    OK(tercet_inject(rt, "hang:lane=all"));
    tercet_pending pending = submit(1);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, wait_to_be_cancelled, &pending));
    for (uint64_t fired = 0; fired < 3; usleep(10000)) OK(tercet_fault_fired(rt, 0, &fired));
    CHECK(!is_done(pending));
    OK(tercet_pending_cancel(pending));
    for (int i = 0; i < 2; i++) CHECK(!pthread_join(threads[i], NULL));
    CHECK(is_done(pending) && value(y) == 0);
    OK(tercet_pending_free(pending));
}

static void a_forked_child_cannot_wait_or_cancel(void) {
    tercet_pending pending = submit(1);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        INVALID(tercet_pending_wait(pending, NULL), "forked");
        INVALID(tercet_pending_cancel(pending), "forked");
        _exit(tercet_pending_free(pending));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(tercet_pending_wait(pending, NULL));
    OK(tercet_pending_free(pending));
}

static void a_priority_keeps_the_order_and_the_deadline(void) {
    tercet_cycle over;
    OK(tercet_pending_free(submit(1)));
    args[2] = tercet_i32(2);
    for (uint32_t it = TERCET_PRIORITY_NORMAL; it <= TERCET_PRIORITY_URGENT; it++) {
        OK(tercet_cycle_with_priority((tercet_cycle){0}, it, &sequence.cycle));
        OK(tercet_run_sequence(&sequence, NULL));
        OK(tercet_cycle_free(sequence.cycle));
    }
    OK(tercet_cycle_begin(rt, 1, &over));
    INVALID(tercet_cycle_with_priority(over, 0, &sequence.cycle), "not a priority");
    OK(tercet_cycle_with_priority(over, TERCET_PRIORITY_URGENT, &sequence.cycle));
    CHECK(transact(1, &(int){0}) == TERCET_TIMEOUT && value(y) == 122);
    CHECK(!tercet_cycle_free(over) && !tercet_cycle_free(sequence.cycle));
}

static void a_failed_transaction_changes_nothing_and_a_retry_applies_once(void) {
    int found;
    OK(transact(1, &found));
    CHECK(found == 1);
    found = -1;
    CHECK(transact(10, &found) == TERCET_KERNEL_REPORTED);
    CHECK(found == -1 && value(x) == 1 && value(y) == 1);
    OK(tercet_inject(rt, "readback:lane=all,rate=1"));
    CHECK(transact(2, &found) == TERCET_MISMATCH);
    CHECK(tercet_last_error()->guarantee == TERCET_GUARANTEE_STRONG);
    OK(tercet_clear_faults(rt));
    CHECK(found == -1 && value(x) == 1 && value(y) == 1);
    OK(transact(2, &found));
    CHECK(found == 12 && value(x) == 2 && value(y) == 12);
}

static void a_wrong_transaction_is_refused(void) {
    int data[] = {5, 5};
    tercet_write_item write = {x, data, 8, NULL};
    tercet_read_item reads[] = {{y, data, 8}, {x, data, 4}};
    INVALID(tercet_transact(&sequence, &write, 1, NULL, 0, NULL), "8 bytes");
    write.size = 4;
    INVALID(tercet_transact(&sequence, &write, 1, reads, 1, NULL), "8 bytes");
    reads[0].size = 4;
    INVALID(tercet_transact(&sequence, &write, 1, reads, 2, NULL), "overlaps");
    INVALID(tercet_transact(&sequence, NULL, 1, NULL, 0, NULL), "`writes` is NULL");
    INVALID(tercet_transact(&sequence, NULL, 0, &(tercet_read_item){y, NULL, 4}, 1, NULL), "`data` is NULL");
    write.digest = (uint8_t[32]){0};
    FAILS(tercet_transact(&sequence, &write, 1, NULL, 0, NULL), TERCET_MISMATCH, "producer");
    CHECK(value(x) == 0 && value(y) == 0 && data[0] == 5);
    write.digest = NULL;
    reads[1].data = &data[1];
    args[2] = tercet_i32(1);
    OK(tercet_transact(&sequence, &write, 1, reads, 2, NULL));
    CHECK(data[0] == 6 && data[1] == 5);
}

int main(void) {
    void (*const tests[])(void) = {
        launches_take_effect_in_order_and_fail_at_the_wait, a_launch_outlives_its_handles,
        a_launch_is_cancelled_while_threads_wait, a_forked_child_cannot_wait_or_cancel,
        a_priority_keeps_the_order_and_the_deadline,
        a_failed_transaction_changes_nothing_and_a_retry_applies_once, a_wrong_transaction_is_refused};
    for (size_t i = 0; i < COUNT(tests); i++) {
        OK(tercet_open(&(tercet_options){.devices = "native", .stateless = true}, &rt));
        OK(tercet_buffer_new(rt, "x", "i32", 1, NULL, &x));
        OK(tercet_buffer_new(rt, "y", "i32", 1, NULL, &y));
        args[0] = tercet_in(x), args[1] = tercet_inout(y), args[2] = tercet_i32(0), args[3] = tercet_status_word();
        launch = (tercet_launch){.args = args, .arg_count = COUNT(args), .global = {1}};
        sequence = (tercet_sequence){.launches = &launch, .launch_count = 1};
        OK(tercet_kernel_new(rt, &(tercet_source){.name = "append", .portable = APPEND}, &launch.kernel));
        OK(tercet_run(&launch, NULL));
        OK(tercet_settle(rt));
        tests[i]();
        CHECK(!tercet_buffer_free(x) && !tercet_buffer_free(y) && !tercet_kernel_free(launch.kernel));
        OK(tercet_close(rt));
    }
    return 0;
}
