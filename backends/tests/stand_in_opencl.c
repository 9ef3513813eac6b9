// A stand-in for the OpenCL loader and its drivers. Build it, and put its folder in LD_LIBRARY_PATH:
//
//     cc -shared -fPIC -o FOLDER/libOpenCL.so.1 stand_in_opencl.c
//
// Buffers are real. Any source builds but the known-answer test's, and every kernel takes one
// `__global uint*` and does nothing, except that one named `trap` faults, and the trial of a
// driver gives its answer. As with a GPU, the fault
// shows only on a later call, and from then on every call fails, each release too.
//
// STAND_IN_OPENCL chooses what there is:
//     (unset)   one CPU
//     no-icd    no platform
//     crowd     a broken platform, then GPUs and CPUs that are listed more than once
//     sloppy    one CPU that flushes denormals to zero
//     no-divide one CPU whose f32 divide is not correctly rounded
//     no-fp64   one CPU without doubles
//     no-compiler  one CPU that only loads binaries
//     bare-10.0 one CPU of a far later OpenCL, with no optional feature but doubles
//     rich      one CPU with SPIR-V, sub-groups, and collectives for source built as OpenCL C 3.0
//     small     one CPU whose largest allocation is 1 MiB
//     generous  the same, but it grants larger ones, as NVIDIA's driver does
//     rivals    one CPU through five drivers, of which two work and one of those has strict floats
//     late      one CPU whose clFinish succeeds after the fault; only the event tells
//
// STAND_IN_GPUS lists GPUs instead, such as "10de,a1,3b,0 10de,a2,3b,0; 1002,0,0,c1". Each has its
// vendor, the first byte of its UUID, its PCI bus, and its bus as ROCm gives it; 0 is not given.
// A semicolon starts another platform. All these platforms have one name. Arm's GPUs, with
// the vendor 13b5 or one of more than 16 bits, are integrated.

#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_RESOURCES = -5, BUILD_FAILURE = -11, INVALID_VALUE = -30, INVALID_QUEUE = -36 };
enum { CPU = 2, GPU = 4, INVALID_BUFFER_SIZE = -61, NO_PLATFORM = -1001 };

typedef struct {
    uint64_t type;
    uint32_t vendor;
    const char *extensions;
    uint8_t uuid[16];
    uint32_t pci[4];
    uint32_t amd_bus;
    enum { SOUND, NO_CONTEXT, NO_BUILD, WRONG_ANSWER, SLOPPY } flaw;
} Device;

typedef struct {
    const char *name;
    uint32_t count;
    Device *devices[4];
} Platform;

static Device cpu = {CPU, 1, "", {0}, {0}};
static Device by_uuid = {GPU, 2, "cl_khr_device_uuid cl_khr_pci_bus_info",
                         {0xab, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, {0, 0x3b, 0, 0}};
static Device by_pci = {GPU, 2, "cl_khr_pci_bus_info", {0}, {0, 0x3b, 0, 0}};
static Device other_domain = {GPU, 2, "cl_khr_pci_bus_info", {0}, {1, 0x3b, 0, 0}};
static Device nameless = {GPU, 3, "", {0}, {0}};

static Platform alone[] = {{"Stand-in", 1, {&cpu}}};
static Platform crowd[] = {
    {"Broken", 0, {0}},
    {"Generic", 4, {&cpu, &by_pci, &other_domain, &nameless}},
    {"Vendor", 4, {&by_uuid, &nameless, &nameless, &cpu}},
    {"Vendor", 4, {&by_uuid, &nameless, &nameless, &cpu}},
};

static Platform rivals[] = {
    {"No context", 1, {&(Device){CPU, 1, "", .flaw = NO_CONTEXT}}},
    {"Sloppy", 1, {&(Device){CPU, 1, "", .flaw = SLOPPY}}},
    {"No build", 1, {&(Device){CPU, 1, "", .flaw = NO_BUILD}}},
    {"Wrong answer", 1, {&(Device){CPU, 1, "", .flaw = WRONG_ANSWER}}},
    {"Sound", 1, {&cpu}},
};

static Platform described[4];

// Fills `described` from STAND_IN_GPUS, and counts its platforms.
static uint32_t describe(const char *text) {
    static Device gpus[4][4];
    static const char *extensions[] = {"", "cl_khr_device_uuid", "cl_khr_pci_bus_info",
                                       "cl_khr_device_uuid cl_khr_pci_bus_info"};
    uint32_t all = 0, vendor, uuid, bus, amd_bus;
    do {
        Platform *platform = &described[all];
        *platform = (Platform){"Described"};
        for (int len; sscanf(text, "%x,%x,%x,%x%n", &vendor, &uuid, &bus, &amd_bus, &len) == 4; text += len) {
            Device *gpu = platform->devices[platform->count] = &gpus[all][platform->count];
            *gpu = (Device){GPU, vendor, extensions[!!uuid + 2 * !!bus], {0}, {0, bus}, amd_bus};
            for (int at = 0; at < 16; at++) gpu->uuid[at] = at ? at : uuid;
            platform->count++;
        }
        all++;
    } while (*text++ == ';');
    return all;
}

static _Atomic int faulted;
static int context, queue, event_ok, event_failed = OUT_OF_RESOURCES, program_ok, program_fp64;
static int program_collective, program_checked, kernel_checked;
static int kernel_idle, kernel_trap, kernel_trial;
static Device *opened;
static uint32_t *trial_answer;

static int is(const char *scenario) {
    const char *chosen = getenv("STAND_IN_OPENCL");
    return chosen && strcmp(chosen, scenario) == 0;
}

#define QUERY size_t room, void *out, size_t *size
static int answer(const void *value, size_t len, QUERY) {
    if (out && room < len) return INVALID_VALUE;
    if (out) memcpy(out, value, len);
    if (size) *size = len;
    return 0;
}
#define BYTES(value) answer(&(value), sizeof(value), room, out, size)
#define NUMBERS(type, ...) BYTES(((type[]){__VA_ARGS__}))
#define TEXT(text) answer(text, strlen(text) + 1, room, out, size)

int clGetPlatformIDs(uint32_t room, Platform **out, uint32_t *count) {
    if (is("no-icd")) return NO_PLATFORM;
    const char *gpus = getenv("STAND_IN_GPUS");
    uint32_t all = gpus ? describe(gpus) : is("crowd") ? sizeof crowd / sizeof *crowd : 1;
    Platform *platforms = gpus ? described : is("crowd") ? crowd : alone;
    if (is("rivals")) all = sizeof rivals / sizeof *rivals, platforms = rivals;
    for (uint32_t i = 0; i < all && i < room; i++) out[i] = platforms + i;
    if (count) *count = all;
    return 0;
}

int clGetPlatformInfo(Platform *platform, uint32_t name, QUERY) {
    return name == 0x902 ? TEXT(platform->name) : TEXT("OpenCL 1.2 stand-in");
}

int clGetDeviceIDs(Platform *platform, uint64_t type, uint32_t room, Device **out, uint32_t *count) {
    if (platform->count == 0) return OUT_OF_RESOURCES;
    for (uint32_t i = 0; i < platform->count && i < room; i++) out[i] = platform->devices[i];
    if (count) *count = platform->count;
    return 0;
}

int clGetDeviceInfo(Device *device, uint32_t name, QUERY) {
    switch (name) {
    case 0x1000: /* type */ return BYTES(device->type);
    case 0x1001: /* vendor */ return BYTES(device->vendor);
    case 0x1005: /* work-item sizes */ return NUMBERS(size_t, 256, 256, 256);
    case 0x1010: /* largest allocation */ return NUMBERS(uint64_t, is("small") || is("generous") ? 1 << 20 : 1 << 30);
    case 0x101b: /* f32 features */
        return NUMBERS(uint64_t, is("sloppy") || device->flaw == SLOPPY ? 0xbe : is("no-divide") ? 0x3f : 0xbf);
    case 0x101f: /* memory */ return NUMBERS(uint64_t, 1 << 30);
    case 0x1023: /* work-group memory */ return NUMBERS(uint64_t, 1 << 15);
    case 0x1026: /* little-endian */
    case 0x1027: /* available */ return NUMBERS(uint32_t, 1);
    case 0x1028: /* compiler */ return NUMBERS(uint32_t, device->type == CPU && !is("no-compiler"));
    case 0x102b: /* name */ return TEXT("stand-in device");
    case 0x102d: /* driver */ return TEXT("1.0");
    case 0x102f: /* version */ return TEXT(is("bare-10.0") ? "OpenCL 10.0" : "OpenCL 3.0 stand-in");
    case 0x1030: /* extensions */ return TEXT(device->extensions);
    case 0x1032: /* f64 features */ return NUMBERS(uint64_t, is("no-fp64") ? 0 : 0x3f);
    case 0x1035: /* the host's memory */ return NUMBERS(uint32_t, device->vendor == 0x13b5 || device->vendor > 0xffff);
    case 0x103d: /* OpenCL C */ return TEXT("OpenCL C 1.2 ");
    case 0x105b: /* IL */ return TEXT(is("rich") ? "SPIR-V_1.10 SPIR-V_1.2" : "");
    case 0x105c: /* sub-groups */
    case 0x105d: /* their forward progress */
    case 0x1068: /* collectives */ return NUMBERS(uint32_t, is("rich"));
    case 0x1066: /* all OpenCL C */ return NUMBERS(uint32_t, 1 << 22 | 2 << 12, [17] = 3 << 22, [33] = 0);
    case 0x106a: /* UUID */ return BYTES(device->uuid);
    case 0x4037: /* AMD's topology */
        return device->amd_bus ? NUMBERS(uint8_t, 1, [21] = device->amd_bus, 0, 0) : INVALID_VALUE;
    case 0x410f: /* PCI address */ return BYTES(device->pci);
    default: return INVALID_VALUE;
    }
}

static int state(void) { return faulted ? OUT_OF_RESOURCES : 0; }

static void *made(void *object, int *status) {
    *status = object ? state() : OUT_OF_RESOURCES;
    return *status ? NULL : object;
}

void *clCreateContext(void *properties, uint32_t count, Device **devices, void *notify, void *data,
                      int *status) {
    opened = *devices;
    return made(opened->flaw == NO_CONTEXT ? NULL : &context, status);
}

void *clCreateCommandQueue(void *context, void *device, uint64_t properties, int *status) {
    return made(&queue, status);
}

void *clCreateBuffer(void *context, uint64_t flags, size_t len, void *host, int *status) {
    if (is("small") && len > 1 << 20) return *status = INVALID_BUFFER_SIZE, NULL;
    return made(faulted ? NULL : host ? host : malloc(len), status);
}

void *clCreateSubBuffer(char *buffer, uint64_t flags, uint32_t kind, size_t *region, int *status) {
    return made(buffer + region[0], status);
}

void *clCreateProgramWithSource(void *context, uint32_t count, char **texts, size_t *lens,
                                int *status) {
    if (memmem(*texts, *lens, "tercet_test", 11)) return made(NULL, status);
    if (memmem(*texts, *lens, "tc_report_to", 12)) return made(&program_checked, status);
    const char *use = "double uses_fp64";
    if (is("no-fp64") && memmem(*texts, *lens, use, strlen(use))) return made(&program_fp64, status);
    return made(memmem(*texts, *lens, "work_group_any", 14) ? &program_collective : &program_ok, status);
}

void *clCreateProgramWithBinary(void *context, uint32_t count, void *devices, void *lens,
                                char **binaries, int *statuses, int *status) {
    return made(**binaries == 2 ? &program_checked : &program_ok, status);
}

void *clCreateProgramWithIL(void *context, void *il, size_t len, int *status) {
    return made(is("rich") ? &program_ok : NULL, status);
}

int clBuildProgram(void *program, uint32_t count, void *devices, const char *options) {
    if (program == &program_collective && !strstr(options, "-cl-std=CL3.0")) return BUILD_FAILURE;
    return program == &program_fp64 || opened->flaw == NO_BUILD ? BUILD_FAILURE : state();
}

int clGetProgramBuildInfo(void *program, void *device, uint32_t name, QUERY) {
    return TEXT(program == &program_fp64 ? "type 'double' requires cl_khr_fp64 support" : "");
}

int clGetProgramInfo(void *program, uint32_t name, QUERY) {
    if (name == 0x1165) /* binary sizes */ return NUMBERS(size_t, 1);
    if (name != 0x1166) /* binaries */ return INVALID_VALUE;
    **(char **)out = program == &program_checked ? 2 : 1;
    return 0;
}

void *clCreateKernel(void *program, const char *name, int *status) {
    if (strcmp(name, "tercet_trial") == 0) return made(&kernel_trial, status);
    if (program == &program_checked) return made(&kernel_checked, status);
    return made(strcmp(name, "trap") == 0 ? &kernel_trap : &kernel_idle, status);
}

// A portable kernel's checks take three more parameters.
int clGetKernelInfo(void *kernel, uint32_t name, QUERY) {
    return NUMBERS(uint32_t, kernel == &kernel_checked ? 4 : 1);
}

int clGetKernelArgInfo(void *kernel, uint32_t at, uint32_t name, QUERY) {
    switch (name) {
    case 0x1196: /* address space: global */ return NUMBERS(uint32_t, 0x119b);
    case 0x1198: /* type */ return TEXT("uint*");
    case 0x1199: /* qualifiers */ return NUMBERS(uint64_t, 0);
    default: return TEXT("out");
    }
}

int clGetKernelWorkGroupInfo(void *kernel, void *device, uint32_t name, QUERY) {
    return name == 0x11b0 ? NUMBERS(size_t, 256) : NUMBERS(size_t, 0, 0, 0);
}

int clGetKernelSubGroupInfo(void *kernel, void *device, uint32_t name, size_t len, size_t *group,
                            QUERY) {
    return NUMBERS(size_t, name == 0x2033 /* their size */ ? 16 : *group / 16);
}

int clSetKernelArg(void *kernel, uint32_t at, size_t len, uint32_t **value) {
    if (kernel == &kernel_trial) trial_answer = *value;
    return state();
}

#define EVENTS uint32_t waits, void *wait_for, int **event
static int queued(int **event) {
    *event = &event_ok;
    return is("late") ? 0 : state();
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t dims, void *offset, void *global,
                           void *local, EVENTS) {
    int status = queued(event);
    if (kernel == &kernel_trial) *trial_answer = opened->flaw == WRONG_ANSWER ? 6 : 7;
    if (kernel == &kernel_trap) faulted = 1, *event = &event_failed;
    return status;
}

int clEnqueueWriteBuffer(void *queue, char *to, uint32_t blocks, size_t at, size_t len, void *from,
                         EVENTS) {
    memcpy(to + at, from, len);
    return queued(event);
}

int clEnqueueReadBuffer(void *queue, char *from, uint32_t blocks, size_t at, size_t len, void *to,
                        EVENTS) {
    memcpy(to, from + at, len);
    return queued(event);
}

int clEnqueueCopyBuffer(void *queue, char *from, char *to, size_t from_at, size_t to_at, size_t len,
                        EVENTS) {
    memcpy(to + to_at, from + from_at, len);
    return queued(event);
}

int clEnqueueFillBuffer(void *queue, char *to, char *pattern, size_t period, size_t at, size_t len,
                        EVENTS) {
    for (size_t i = 0; i < len; i++) to[at + i] = pattern[i % period];
    return queued(event);
}

void *clEnqueueMapBuffer(void *queue, char *buffer, uint32_t blocks, uint64_t flags, size_t at,
                         size_t len, EVENTS, int *status) {
    *status = queued(event);
    return buffer + at;
}

int clEnqueueUnmapMemObject(void *queue, void *buffer, void *at, EVENTS) { return queued(event); }

int clFinish(void) { return faulted && !is("late") ? INVALID_QUEUE : 0; }

int clGetEventInfo(int *event, uint32_t name, QUERY) { return BYTES(*event); }

int clReleaseMemObject(void) { return state(); }
int clReleaseEvent(void) { return state(); }
int clReleaseKernel(void) { return state(); }
int clReleaseProgram(void) { return state(); }
int clReleaseCommandQueue(void) { return state(); }
int clReleaseContext(void) { return state(); }
