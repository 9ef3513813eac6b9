// A stand-in for NVML, with eight cards. Build it, and name it in TERCET_NVML:
//
//     cc -shared -fPIC -DFOLDER='"/some/folder"' -o libnvml.so stand_in_nvml.c
//
// Files in FOLDER, each holding one number, say how card N stands at any moment:
//     N.status       what every query returns: 3 not supported, 15 lost, 16 reset required
//     N.temperature  degrees; 40 without the file, and the limit is 90
//     N.load         percent; 100 without the file
//     N.uncorrected  its count of uncorrected memory errors
//     N.recovery     the driver's own advice: 0 none, 1 reset, 4 drain, 6 bus reset, 7 reboot
//     N.xid          an Xid to raise; the file is removed as it is
//     N.stuck        1: queries never return. 2: and the process outlives its kill. 3: they crash
// Each process that looks card N up adds a line to N.starts.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_FOUND = 6, TIMEOUT = 10, XID_EVENT = 8, CARDS = 8 };

static int cards[CARDS] = {0, 1, 2, 3, 4, 5, 6, 7};
static int *watched;

static const char *file(const int *card, const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%d.%s", FOLDER, *card, name);
    return path;
}

static long setting(const int *card, const char *name, long value) {
    FILE *in = fopen(file(card, name), "r");
    if (in && fscanf(in, "%ld", &value) != 1) abort();
    if (in) fclose(in);
    return value;
}

static int status(const int *card) {
    long stuck = setting(card, "stuck", 0);
    if (stuck == 3) abort();
    // A kill goes to the process's own group, so leaving it acts as a wedged driver does.
    if (stuck == 2) setpgid(0, getpgid(getppid()));
    while (stuck) pause();
    return setting(card, "status", 0);
}

int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **card) {
    if (index >= CARDS) return NOT_FOUND;
    *card = cards + index;
    FILE *starts = fopen(file(*card, "starts"), "a");
    if (starts) fprintf(starts, "%d\n", getpid()), fclose(starts);
    return 0;
}

// The two identified cards of the OpenCL stand-in's `crowd`.
int nvmlDeviceGetHandleByUUID(const char *uuid, int **card) {
    if (strcmp(uuid, "GPU-ab010203-0405-0607-0809-0a0b0c0d0e0f") != 0) return NOT_FOUND;
    return nvmlDeviceGetHandleByIndex_v2(0, card);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, int **card) {
    if (strcmp(address, "0000:3b:00.0") == 0) return nvmlDeviceGetHandleByIndex_v2(2, card);
    return strcmp(address, "0001:3b:00.0") ? NOT_FOUND : nvmlDeviceGetHandleByIndex_v2(1, card);
}

#define GIVE(value) return *out = (value), status(card)

int nvmlDeviceGetTemperature(int *card, int sensor, unsigned *out) {
    GIVE(setting(card, "temperature", 40));
}
int nvmlDeviceGetTemperatureThreshold(int *card, int which, unsigned *out) { GIVE(90); }
int nvmlDeviceGetPowerUsage(int *card, unsigned *out) { GIVE(71000); }
int nvmlDeviceGetUtilizationRates(int *card, unsigned *out) { GIVE(setting(card, "load", 100)); }
int nvmlDeviceGetPcieReplayCounter(int *card, unsigned *out) { GIVE(5000); }
int nvmlDeviceGetCurrentClocksThrottleReasons(int *card, uint64_t *out) { GIVE(4 /* power cap */); }
int nvmlDeviceGetTotalEccErrors(int *card, int uncorrected, int counter, uint64_t *out) {
    GIVE(uncorrected ? setting(card, "uncorrected", 0) : 0);
}

typedef struct {
    unsigned id, scope;
    int64_t time, latency;
    int type, status;
    uint64_t value;
} Field;

int nvmlDeviceGetFieldValues(int *card, int count, Field *fields) {
    for (Field *field = fields; field < fields + count; field++) {
        field->type = 1; /* unsigned */
        field->value = field->id == 230 ? setting(card, "recovery", 0) : 0;
    }
    return status(card);
}

int nvmlEventSetCreate(void **set) { return *set = &watched, 0; }
int nvmlEventSetFree(void *set) { return 0; }
int nvmlDeviceRegisterEvents(int *card, uint64_t types, void *set) {
    return watched = card, status(card);
}

typedef struct {
    int *card;
    uint64_t type, data;
} Event;

int nvmlEventSetWait_v2(void *set, Event *event, unsigned milliseconds) {
    for (unsigned waited = 0;; waited += 5, usleep(5000)) {
        long xid = setting(watched, "xid", 0);
        if (xid) return *event = (Event){watched, XID_EVENT, xid}, unlink(file(watched, "xid"));
        if (waited >= milliseconds) return TIMEOUT;
    }
}
