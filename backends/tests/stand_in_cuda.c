// A stand-in for the CUDA driver that lists one card and can run nothing. It is the card that the
// OpenCL stand-in's `crowd` shows both by its UUID and by its address.
//
//     cc -shared -fPIC -o FOLDER/libcuda.so.1 stand_in_cuda.c

#include <string.h>

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 12000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int room, int device) { return strcpy(name, "stand-in card"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    for (int at = 0; at < 16; at++) uuid[at] = at ? at : 0xab;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { PCI_BUS = 33, CAPABILITY_MAJOR = 75 };
    return *value = attribute == PCI_BUS ? 0x3b : attribute == CAPABILITY_MAJOR ? 9 : 0, 0;
}
