/* The test double's allocations. A device address lies in pages that the host cannot touch, and
   the contents are kept elsewhere. */
#include "driver.h"
#include <sys/mman.h>

/* An unowned margin keeps neighbours apart, and an address no better aligned than is promised. */
enum { MARGIN = 256 };

static Allocation *allocations;
static size_t allocation_count;

static Allocation record(Allocation allocation) {
    allocations = realloc(allocations, (allocation_count + 1) * sizeof allocation);
    return allocations[allocation_count++] = allocation;
}

static void account(Allocation allocation, int sign) {
    if (allocation.memory != DEVICE) return;
    allocation.context->allocated += sign * allocation.bytes;
    count("allocated_bytes", sign * allocation.bytes);
}

Allocation allocate(size_t bytes, Memory memory, Context *context) {
    int access = memory == PINNED ? PROT_READ | PROT_WRITE : PROT_NONE;
    char *pages = mmap(NULL, bytes + 2 * MARGIN, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return (Allocation){0};
    char *data = memory == PINNED ? pages + MARGIN : malloc(bytes);
    if (!data) {
        munmap(pages, bytes + 2 * MARGIN);
        return (Allocation){0};
    }
    memset(data, GARBAGE, bytes);
    Allocation allocation = {(u64)pages + MARGIN, bytes, data, memory, context};
    account(allocation, 1);
    return record(allocation);
}

static Allocation *find(u64 address) {
    for (size_t n = allocation_count; n--;)
        if (holds(&allocations[n], address, 1)) return &allocations[n];
    return NULL;
}

Allocation allocation_at(u64 address) {
    Allocation *found = find(address);
    return found ? *found : (Allocation){0};
}

void release(u64 address) {
    Allocation *found = find(address);
    if (!found) return;
    account(*found, -1);
    if (on_device(*found)) free(found->data);
    if (found->memory != REGISTERED) munmap((char *)address - MARGIN, found->bytes + 2 * MARGIN);
    *found = allocations[--allocation_count];
}

void release_all(Context *context) {
    for (size_t n = allocation_count; n--;)
        if (allocations[n].context == context) release(allocations[n].address);
}

/* Like the real driver, this waits for the work that might still use the memory. */
static int free_memory(u64 address, Memory memory) {
    if (!address) return SUCCESS;
    Allocation found = allocation_at(address);
    if (found.address != address || found.memory != memory)
        return refuse(INVALID_VALUE, "%#lx does not start an allocation of that kind", address);
    TRY(finish_context(found.context));
    release(address);
    return SUCCESS;
}

static size_t available(void) {
    return total_memory() > current()->allocated ? total_memory() - current()->allocated : 0;
}

API cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    *free_bytes = available();
    *total_bytes = total_memory();
    return SUCCESS;
}

API cuMemAlloc_v2(u64 *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    if (!bytes) return refuse(INVALID_VALUE, "an allocation cannot be empty");
    if (bytes > available()) return OUT_OF_MEMORY;
    *address = allocate(bytes, DEVICE, current()).address;
    return *address ? SUCCESS : OUT_OF_MEMORY;
}

API cuMemFree_v2(u64 address) {
    ENTER(NEEDS_CONTEXT);
    return free_memory(address, DEVICE);
}

API cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    *pointer = bytes ? allocate(bytes, PINNED, current()).data : NULL;
    return *pointer || !bytes ? SUCCESS : OUT_OF_MEMORY;
}

API cuMemAllocHost_v2(void **pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

API cuMemFreeHost(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    return free_memory((u64)pointer, PINNED);
}

API cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (!pointer || !bytes) return refuse(INVALID_VALUE, "the range is empty");
    Allocation range = {(u64)pointer, bytes, pointer, REGISTERED, current()};
    for (Allocation *other = allocations; other < allocations + allocation_count; other++)
        if (holds(other, range.address, 1) || holds(&range, other->address, 1))
            return HOST_MEMORY_ALREADY_REGISTERED;
    record(range);
    return SUCCESS;
}

API cuMemHostUnregister(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    return find((u64)pointer) ? free_memory((u64)pointer, REGISTERED) : HOST_MEMORY_NOT_REGISTERED;
}

API cuMemHostGetDevicePointer_v2(u64 *address, void *pointer, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    Allocation *found = find((u64)pointer);
    if (!found || on_device(*found)) return refuse(INVALID_VALUE, "%p is not pinned", pointer);
    *address = (u64)pointer;
    return SUCCESS;
}

API cuMemGetAddressRange_v2(u64 *start, size_t *bytes, u64 address) {
    ENTER(NEEDS_CONTEXT);
    Allocation *found = find(address);
    if (!found) return NOT_FOUND;
    if (start) *start = found->address;
    if (bytes) *bytes = found->bytes;
    return SUCCESS;
}

static int describe(void *value, int attribute, u64 address) {
    Allocation a = allocation_at(address);
    switch (attribute) {
    case 1: *(Context **)value = a.context; break;
    case 2: *(int *)value = !a.bytes ? 0 : on_device(a) ? 2 : 1; break; /* memory type */
    case 3: *(u64 *)value = a.bytes ? address : 0; break;               /* device pointer */
    case 4: *(u64 *)value = on_device(a) ? 0 : address; break;          /* host pointer */
    case 8: *(int *)value = false; break;                               /* is managed */
    case 9: *(int *)value = a.context ? a.context->device : -2; break;
    case 11: *(u64 *)value = a.address; break;
    case 12: *(u64 *)value = a.bytes; break;
    case 17: *(void **)value = NULL; break; /* memory pool */
    default: return refuse(NOT_SUPPORTED, "pointer attribute %d is not emulated", attribute);
    }
    return SUCCESS;
}

API cuPointerGetAttribute(void *value, int attribute, u64 address) {
    ENTER(NEEDS_INIT);
    return find(address) ? describe(value, attribute, address) : INVALID_VALUE;
}

API cuPointerGetAttributes(unsigned length, int *attributes, void **values, u64 address) {
    ENTER(NEEDS_INIT);
    for (unsigned n = 0; n < length; n++) TRY(describe(values[n], attributes[n], address));
    return SUCCESS;
}

/* For the double of cuBLAS: the contents of a range that the current context can use, or null. */
EXPORT void *double_contents(u64 address, size_t bytes) {
    pthread_mutex_lock(&lock);
    Allocation a = allocation_at(address);
    pthread_mutex_unlock(&lock);
    bool usable = holds(&a, address, bytes) && (a.memory != DEVICE || a.context == current());
    return usable ? a.data + (address - a.address) : NULL;
}
