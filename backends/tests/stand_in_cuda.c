// A stand-in for the CUDA driver that lists cards and can run nothing. By default it has the card
// that the OpenCL stand-in's `crowd` shows both by its UUID and by its address.
//
//     cc -shared -fPIC -o FOLDER/libcuda.so.1 stand_in_cuda.c
//
// STAND_IN_CUDA lists others, such as "a1,3b a2,3b": each one's first byte of its UUID, and its PCI
// bus or 0 for no address.
//
// STAND_IN_CUDA_FLAW is one of:
//   old        The driver is that of CUDA 11.4.
//   mismatch   The driver does not start.
//   exclusive  The card is in exclusive-process mode, and another process has it.
//   prohibited The card allows no process.
//   no-export  The driver offers exportable memory, and refuses to make any.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct { unsigned uuid, bus; } cards[8];
static int listed;

static int has_flaw(const char *name) { return !strcmp(getenv("STAND_IN_CUDA_FLAW") ?: "", name); }

int cuInit(unsigned flags) {
    if (has_flaw("mismatch")) return 803;
    const char *text = getenv("STAND_IN_CUDA") ?: "ab,3b";
    int len;
    for (listed = 0; sscanf(text, "%x,%x%n", &cards[listed].uuid, &cards[listed].bus, &len) == 2; listed++)
        text += len;
    return 0;
}

int cuDriverGetVersion(int *version) { return *version = has_flaw("old") ? 11040 : 12000, 0; }
int cuDeviceGetCount(int *count) { return *count = listed, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "stand-in card"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    for (int at = 0; at < 16; at++) uuid[at] = at ? at : cards[device].uuid;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { COMPUTE_MODE = 20, PCI_BUS = 33, CAPABILITY_MAJOR = 75, MAPS_MEMORY = 102, EXPORTS = 103 };
    if (attribute == COMPUTE_MODE) return *value = has_flaw("exclusive") ? 3 : has_flaw("prohibited") ? 2 : 0, 0;
    if (attribute == MAPS_MEMORY || attribute == EXPORTS) return *value = 1, 0;
    return *value = attribute == PCI_BUS ? cards[device].bus : attribute == CAPABILITY_MAJOR ? 9 : 0, 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    return has_flaw("exclusive") || has_flaw("prohibited") ? 46 : 801;
}

// Memory is only addresses. A handle says whether it can be exported, and the last one mapped stands
// for all.
static size_t last_mapped, next_address = 1ul << 40;

int cuMemGetAllocationGranularity(size_t *bytes, void *properties, int which) { return *bytes = 2 << 20, 0; }
int cuMemAddressReserve(size_t *at, size_t len) { return *at = next_address, next_address += len, 0; }
int cuMemMap(size_t at, size_t len, size_t offset, size_t handle) { return last_mapped = handle, 0; }
int cuMemSetAccess(void) { return 0; }
int cuMemRelease(void) { return 0; }
int cuMemRetainAllocationHandle(size_t *handle) { return *handle = last_mapped, 0; }
int cuMemExportToShareableHandle(int *file, size_t handle) { return handle ? *file = dup(0), 0 : 1; }

int cuMemCreate(size_t *handle, size_t len, const int *properties) {
    enum { HANDLE_TYPES = 1 };
    if (len > 1 << 30) return 2;
    return *handle = properties[HANDLE_TYPES], *handle && has_flaw("no-export") ? 999 : 0;
}
