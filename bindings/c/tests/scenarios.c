// Plays the scenarios on its standard input, which are those of tests/scenarios.txt.

#include "check.h"

enum { ITEMS = 64, LINE = 256 };

// How each constant is spelt in that file.
#define NAMED(prefix, name) [prefix##name] = #name
static const char *const KINDS[] = {
    NAMED(TERCET_, INVALID_INPUT), NAMED(TERCET_, BUILD), NAMED(TERCET_, UNSUPPORTED),
    NAMED(TERCET_, NO_DEVICE), NAMED(TERCET_, RESOURCES), NAMED(TERCET_, MISMATCH),
    NAMED(TERCET_, NONDETERMINISTIC), NAMED(TERCET_, NUMERICS), NAMED(TERCET_, KERNEL_FAULT),
    NAMED(TERCET_, KERNEL_REPORTED), NAMED(TERCET_, TIMEOUT), NAMED(TERCET_, WORKER_LOST),
    NAMED(TERCET_, DEVICE_LOST), NAMED(TERCET_, CANCELLED), NAMED(TERCET_, INTERNAL)};
static const char *const BLAMES[] = {
    NAMED(TERCET_BLAME_, UNKNOWN), NAMED(TERCET_BLAME_, CALLER), NAMED(TERCET_BLAME_, KERNEL),
    NAMED(TERCET_BLAME_, HARDWARE), NAMED(TERCET_BLAME_, DRIVER), NAMED(TERCET_BLAME_, RUNTIME),
    NAMED(TERCET_BLAME_, HOST)};
static const char *const GUARANTEES[] = {
    NAMED(TERCET_GUARANTEE_, NONE), NAMED(TERCET_GUARANTEE_, BASIC), NAMED(TERCET_GUARANTEE_, STRONG)};

typedef struct {
    char devices[LINE], policy[LINE], faults[4][LINE], portable[LINE], opencl[LINE], cuda[LINE];
    size_t fault_count;
    uint64_t items;
    bool shutdown;
} Scenario;

static void write_kernel(char text[LINE], const char *name, const char *rest) {
    const char *form = "kernel void %s(global uint *state, global uint *status) {"
                       " size_t i = get_global_id(0); state[i] += 1; %s }";
    CHECK(snprintf(text, LINE, form, name, rest) < LINE);
}

static const char *or_null(const char *text) { return *text ? text : NULL; }

static void play(Scenario *it, const char *expected) {
    tercet_runtime rt;
    tercet_options options = {.policy_toml = it->policy, .stateless = true};
    options.devices = *it->devices ? it->devices : "native";
    options.virtual_devices = *it->devices ? 0 : 3;
    OK(tercet_open(&options, &rt));
    uint32_t values[ITEMS];
    for (uint32_t i = 0; i < ITEMS; i++) values[i] = i;
    tercet_buffer state;
    OK(tercet_buffer_new(rt, "state", "u32", ITEMS, values, &state));
    char text[LINE];
    write_kernel(text, "grow", ";");
    tercet_arg args[] = {tercet_inout(state), tercet_status_word()};
    tercet_launch launch = {.args = args, .arg_count = 2, .global = {ITEMS}, .local = {4}};
    OK(tercet_kernel_new(rt, &(tercet_source){.name = "grow", .portable = text}, &launch.kernel));
    for (int i = 0; i < 3; i++) OK(tercet_run(&launch, NULL));
    OK(tercet_settle(rt));
    OK(tercet_kernel_free(launch.kernel));

    for (size_t i = 0; i < it->fault_count; i++) OK(tercet_inject(rt, it->faults[i]));
    if (!*it->portable && !*it->opencl && !*it->cuda) write_kernel(it->portable, "subject", ";");
    tercet_source source = {.name = "subject", .portable = or_null(it->portable),
                            .opencl = or_null(it->opencl), .cuda = or_null(it->cuda)};
    tercet_status status = tercet_kernel_new(rt, &source, &launch.kernel);
    if (it->shutdown) OK(tercet_close(rt));
    if (it->items) launch.global[0] = it->items;
    tercet_receipt receipt = {0};
    if (status == TERCET_OK) status = tercet_run(&launch, &receipt);

    char outcome[LINE], *json;
    uint32_t grown = 4;
    if (status == TERCET_OK) {
        OK(tercet_receipt_json(receipt, &json));
        CHECK(sscanf(strstr(json, "\"verdict\""), "\"verdict\":\"%20[a-z]", text) == 1);
        snprintf(outcome, LINE, "ok %.20s", text);
        free(json);
    } else {
        const tercet_error *error = tercet_last_error();
        CHECK(error->kind == status && !strcasecmp(KINDS[status], error->kind_name));
        CHECK(!strcasecmp(BLAMES[error->blame], error->blame_name));
        CHECK(!strcasecmp(GUARANTEES[error->guarantee], error->guarantee_name));
        const char *const *lost = error->lost_buffers;
        CHECK(error->guarantee == TERCET_GUARANTEE_BASIC ? !strcmp(*lost, "state") && !lost[1] : !*lost);
        snprintf(outcome, LINE, error->code ? "%s %s %s %u" : "%s %s %s", error->kind_name,
                 error->blame_name, error->guarantee_name, error->code);
        grown = error->guarantee == TERCET_GUARANTEE_STRONG && !it->shutdown ? 3 : 0;
    }
    printf("%s\n", outcome);
    CHECK(!strcmp(outcome, expected));
    if (!it->shutdown) OK(tercet_clear_faults(rt));
    CHECK((tercet_read(state, values, sizeof values) == TERCET_OK) == (grown > 0));
    for (uint32_t i = 0; i < ITEMS; i++) CHECK(values[i] == i + grown);

    OK(tercet_receipt_free(receipt));
    OK(tercet_kernel_free(launch.kernel));
    OK(tercet_buffer_free(state));
    if (!it->shutdown) OK(tercet_close(rt));
}

int main(void) {
    Scenario it = {0};
    char line[LINE], key[LINE], value[LINE];
    int played = 0;
    while (fgets(line, LINE, stdin)) {
        if (sscanf(line, "%[a-z] %[^\n]", key, value) != 2) continue;
#define IS(word) !strcmp(key, word)
        if (IS("scenario")) it = (Scenario){0}, printf("%s: ", value);
        else if (IS("devices")) strcpy(it.devices, value);
        else if (IS("policy")) strcat(strcat(it.policy, value), "\n");
        else if (IS("fault") && it.fault_count < COUNT(it.faults)) strcpy(it.faults[it.fault_count++], value);
        else if (IS("portable")) write_kernel(it.portable, "subject", value);
        else if (IS("opencl")) write_kernel(it.opencl, "subject", value);
        else if (IS("cuda")) write_kernel(it.cuda, "subject", value);
        else if (IS("items")) it.items = strtoull(value, NULL, 10);
        else if (IS("before")) it.shutdown = true;
        else if (IS("expect")) play(&it, value), played++;
        else CHECK(!"a known key");
    }
    CHECK(played > 0);
    return 0;
}
