// A stand-in for the CUDA driver that lists cards and can run nothing. By default it has the card
// that the OpenCL stand-in's `crowd` shows both by its UUID and by its address.
//
//     cc -shared -fPIC -o FOLDER/libcuda.so.1 stand_in_cuda.c
//
// STAND_IN_CUDA lists others, such as "a1,3b a2,3b": each one's first byte of its UUID, and its PCI
// bus or 0 for no address.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct { unsigned uuid, bus; } cards[8];
static int listed;

int cuInit(unsigned flags) {
    const char *text = getenv("STAND_IN_CUDA") ?: "ab,3b";
    int len;
    for (listed = 0; sscanf(text, "%x,%x%n", &cards[listed].uuid, &cards[listed].bus, &len) == 2; listed++)
        text += len;
    return 0;
}

int cuDriverGetVersion(int *version) { return *version = 12000, 0; }
int cuDeviceGetCount(int *count) { return *count = listed, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "stand-in card"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    for (int at = 0; at < 16; at++) uuid[at] = at ? at : cards[device].uuid;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { PCI_BUS = 33, CAPABILITY_MAJOR = 75 };
    return *value = attribute == PCI_BUS ? cards[device].bus : attribute == CAPABILITY_MAJOR ? 9 : 0, 0;
}
