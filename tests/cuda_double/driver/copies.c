/* The test double's copies and fills. Each returns as early as the real driver's may. */
#include "driver.h"

enum { HOST = 1, ON_DEVICE = 2, EITHER = 4 }; /* CUmemorytype */

typedef struct { size_t width, height, depth; } Box;
typedef struct {
    int type;
    u64 address;
    size_t pitch, rows; /* bytes from row to row, and rows from plane to plane */
    char *data;
    bool pageable;
} Side;
typedef struct { Side to, from; Box box; char staged[]; } Copy;

static size_t reach(Side side, Box box) {
    return ((box.depth - 1) * side.rows + box.height - 1) * side.pitch + box.width;
}

static int locate(Side *side, Box box) {
    Allocation found = allocation_at(side->address);
    int actual = found.bytes && on_device(found) ? ON_DEVICE : HOST;
    if (!side->address || (side->type == HOST && actual != HOST))
        return refuse(INVALID_VALUE, "%#lx is not host memory", side->address);
    if (side->type != HOST && side->type != EITHER && !found.bytes)
        return refuse(INVALID_VALUE, "%#lx is not device memory", side->address);
    if (found.bytes && !holds(&found, side->address, reach(*side, box)))
        return refuse(INVALID_VALUE, "%zu bytes at offset %lu overrun an allocation of %lu",
                      reach(*side, box), side->address - found.address, found.bytes);
    side->type = actual;
    side->pageable = !found.bytes;
    side->data = found.bytes ? found.data + (side->address - found.address) : (char *)side->address;
    return SUCCESS;
}

static void move(void *argument) {
    Copy *c = argument;
    for (size_t z = 0; z < c->box.depth; z++)
        for (size_t y = 0; y < c->box.height; y++)
            memmove(c->to.data + (z * c->to.rows + y) * c->to.pitch,
                    c->from.data + (z * c->from.rows + y) * c->from.pitch, c->box.width);
}

static int copy(Side to, Side from, Box box, Stream *stream, bool synchronous) {
    TRY(resolve_stream(&stream));
    size_t bytes = box.width * box.height * box.depth;
    if (!bytes) return SUCCESS;
    TRY(locate(&to, box));
    TRY(locate(&from, box));
    bool near = to.address < from.address + bytes && from.address < to.address + bytes;
    if (near && bytes == box.width)
        return refuse(INVALID_VALUE, "the source and the destination overlap");
    bool down = to.type == HOST, up = !down && from.type == HOST;
    count(up ? "copies_to_device" : down ? "copies_to_host" : "copies_on_device", 1);
    count(up ? "bytes_to_device" : down ? "bytes_to_host" : "bytes_on_device", bytes);

    /* Pageable memory is read before the call returns, though it may reach the device later. */
    if (from.pageable && synchronous) TRY(finish_stream(stream));
    Copy *work = malloc(sizeof *work + (from.pageable ? bytes : 0));
    *work = (Copy){to, from, box};
    if (from.pageable) {
        work->from = (Side){.data = work->staged, .pitch = box.width, .rows = box.height};
        move(&(Copy){work->from, from, box});
    }
    enqueue(stream, move, work);
    bool waits = down ? synchronous || to.pageable || from.type == HOST
                      : up && synchronous && !from.pageable;
    return waits ? finish_stream(stream) : SUCCESS;
}

#define LINEAR(name, suffix, to_type, from_type)                                                   \
    API name##suffix(u64 to, u64 from, size_t bytes) {                                             \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return copy((Side){to_type, to}, (Side){from_type, from}, (Box){bytes, 1, 1}, 0, true);    \
    }                                                                                              \
    API name##Async##suffix(u64 to, u64 from, size_t bytes, Stream *s) {                           \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return copy((Side){to_type, to}, (Side){from_type, from}, (Box){bytes, 1, 1}, s, false);   \
    }
LINEAR(cuMemcpy, , EITHER, EITHER)
LINEAR(cuMemcpyHtoD, _v2, ON_DEVICE, HOST)
LINEAR(cuMemcpyDtoH, _v2, HOST, ON_DEVICE)
LINEAR(cuMemcpyDtoD, _v2, ON_DEVICE, ON_DEVICE)

/* CUDA_MEMCPY2D and CUDA_MEMCPY3D, each of which says the same of its source and destination. */
typedef struct { size_t x, y; int type; u64 host, device, array; size_t pitch; } Plane;
typedef struct { Plane from, to; size_t width, height; } Copy2D;
typedef struct {
    size_t x, y, z, level;
    int type;
    u64 host, device, array, reserved;
    size_t pitch, rows;
} Volume;
typedef struct { Volume from, to; Box box; } Copy3D;

static int side_of(Volume v, Box box, Side *side) {
    if ((v.type != HOST && v.type != ON_DEVICE && v.type != EITHER) || v.level || v.reserved)
        return refuse(INVALID_VALUE, "a memory type or a reserved field is wrong");
    if (v.pitch < v.x + box.width || v.pitch > INT32_MAX)
        return refuse(INVALID_VALUE, "a pitch of %zu for rows of %zu bytes", v.pitch, box.width);
    if ((box.depth > 1 || v.z) && v.rows < v.y + box.height)
        return refuse(INVALID_VALUE, "planes of %zu rows cannot hold %zu", v.rows, box.height);
    u64 start = (v.type == HOST ? v.host : v.device) + (v.z * v.rows + v.y) * v.pitch + v.x;
    *side = (Side){v.type, start, v.pitch, v.rows};
    return SUCCESS;
}

static int copy_3d(Copy3D c, Stream *stream, bool synchronous) {
    Side to, from;
    TRY(side_of(c.to, c.box, &to));
    TRY(side_of(c.from, c.box, &from));
    return copy(to, from, c.box, stream, synchronous);
}

static Volume volume(Plane p) {
    return (Volume){p.x, p.y, .type = p.type, p.host, p.device, .pitch = p.pitch};
}

static int copy_2d(Copy2D c, Stream *stream, bool synchronous) {
    Copy3D deep = {volume(c.from), volume(c.to), {c.width, c.height, 1}};
    return copy_3d(deep, stream, synchronous);
}

API cuMemcpy2D_v2(Copy2D *c) { ENTER(NEEDS_CONTEXT); return copy_2d(*c, NULL, true); }
API cuMemcpy2DUnaligned_v2(Copy2D *c) { ENTER(NEEDS_CONTEXT); return copy_2d(*c, NULL, true); }
API cuMemcpy2DAsync_v2(Copy2D *c, Stream *s) { ENTER(NEEDS_CONTEXT); return copy_2d(*c, s, false); }
API cuMemcpy3D_v2(Copy3D *c) { ENTER(NEEDS_CONTEXT); return copy_3d(*c, NULL, true); }
API cuMemcpy3DAsync_v2(Copy3D *c, Stream *s) { ENTER(NEEDS_CONTEXT); return copy_3d(*c, s, false); }

typedef struct { char *data; size_t length, size; uint32_t value; } Fill;

static void spread(void *argument) {
    Fill *f = argument;
    if (f->size == 1 || !f->value) memset(f->data, f->value, f->length * f->size);
    else for (size_t n = 0; n < f->length; n++) memcpy(f->data + n * f->size, &f->value, f->size);
}

static int fill(u64 address, uint32_t value, size_t size, size_t length, Stream *stream) {
    TRY(resolve_stream(&stream));
    if (!length) return SUCCESS;
    if (address % size) return refuse(INVALID_VALUE, "%#lx is misaligned", address);
    Side side = {ON_DEVICE, address};
    TRY(locate(&side, (Box){size * length, 1, 1}));
    Fill *work = malloc(sizeof *work);
    *work = (Fill){side.data, length, size, value};
    enqueue(stream, spread, work);
    return SUCCESS;
}

#define FILL(bits)                                                                                 \
    API cuMemsetD##bits##_v2(u64 address, uint##bits##_t value, size_t length) {                   \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return fill(address, value, sizeof value, length, NULL);                                   \
    }                                                                                              \
    API cuMemsetD##bits##Async(u64 address, uint##bits##_t value, size_t length, Stream *stream) { \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return fill(address, value, sizeof value, length, stream);                                 \
    }
FILL(8)
FILL(16)
FILL(32)
