/* What the test double's devices say about themselves. */
#include "driver.h"

static int device_count(void) {
    long wanted = setting("CUDA_DOUBLE_DEVICES", 2);
    return wanted < MOST_DEVICES ? wanted : MOST_DEVICES;
}

int check_device(int device) { return device < 0 || device >= device_count() ? INVALID_DEVICE : 0; }
int capability(void) { return setting("CUDA_DOUBLE_CAPABILITY", 90); }
size_t total_memory(void) { return setting("CUDA_DOUBLE_MEMORY", 2L << 30); }

API cuDeviceGetCount(int *devices) {
    ENTER(NEEDS_INIT);
    *devices = device_count();
    return SUCCESS;
}

API cuDeviceGet(int *device, int ordinal) {
    ENTER(NEEDS_INIT);
    *device = ordinal;
    return check_device(ordinal);
}

API cuDeviceGetName(char *name, int room, int device) {
    ENTER(NEEDS_INIT);
    snprintf(name, room, "Emulated GPU (test double)");
    return check_device(device);
}

API cuDeviceGetUuid_v2(char uuid[16], int device) {
    ENTER(NEEDS_INIT);
    memset(uuid, device + 1, 16);
    return check_device(device);
}

API cuDeviceTotalMem_v2(size_t *bytes, int device) {
    ENTER(NEEDS_INIT);
    *bytes = total_memory();
    return check_device(device);
}

API cuDeviceGetAttribute(int *value, int attribute, int device) {
    ENTER(NEEDS_INIT);
    /* Zero, for the rest, says that a feature is absent. */
    const int attributes[200] = {
        [1] = 1024,                             /* threads in a block */
        [2] = 1024, 1024, 64,                   /* a block's extents */
        [5] = INT32_MAX, 65535, 65535,          /* a grid's extents */
        [8] = 48 << 10, 64 << 10,               /* shared memory in a block, constant memory */
        [10] = 32, INT32_MAX, 65536,            /* warp size, pitch, registers in a block */
        [13] = 1755000,                         /* clock in kHz */
        [16] = setting("CUDA_DOUBLE_MULTIPROCESSORS", 2),
        [19] = 1, [31] = 1,                     /* mapped host memory, concurrent kernels */
        [33] = device + 1,                      /* PCI bus */
        [36] = 1593000, 512, 4 << 20,           /* memory clock in kHz, bus width, L2 cache */
        [39] = 2048, 2, 1,                      /* resident threads, copy engines, UVA */
        [75] = capability() / 10, capability() % 10,
        [81] = 228 << 10, 65536,                /* a multiprocessor's shared memory and registers */
        [87] = 2,                               /* how much faster float32 is than float64 */
        [97] = 227 << 10,                       /* shared memory in a block, on request */
        [99] = 1,                               /* host memory can be registered */
        [106] = 32, [111] = 1024,               /* resident blocks, shared memory kept for each */
    };
    if (attribute < 1 || attribute >= LENGTH(attributes)) return INVALID_VALUE;
    *value = attributes[attribute];
    return check_device(device);
}
