/* The CUDA driver: the primary context and its legacy default stream, which other libraries use
   too. Device pointers are 64-bit integers, which travel as pointers do. */

typedef struct {
    size_t x, y;
    int type;
    void *host, *device, *array;
    size_t pitch;
} CudaPlane;
typedef struct { CudaPlane from, to; size_t width, height; } CudaCopy2D;

typedef struct {
    size_t x, y, z, level;
    int type;
    void *host, *device, *array, *reserved;
    size_t pitch, height;
} CudaVolume;
typedef struct { CudaVolume from, to; size_t width, height, depth; } CudaCopy3D;

enum { CUDA_INVALID_VALUE = 1, CUDA_OUT_OF_MEMORY = 2, CUDA_NOT_READY = 600 };
enum { CUDA_HOST_MEMORY = 1, CUDA_DEVICE_MEMORY = 2, CUDA_EVENT_WITHOUT_TIMING = 2 };
#define LEGACY_STREAM ((void *)0)

#define CUDA_FUNCTIONS(X)                                                                         \
    X(int, cuCtxGetCurrent, void **)                                                              \
    X(int, cuCtxPushCurrent_v2, void *)                                                           \
    X(int, cuCtxPopCurrent_v2, void **)                                                           \
    X(int, cuMemAlloc_v2, void **, size_t)                                                        \
    X(int, cuMemFree_v2, void *)                                                                  \
    X(int, cuMemHostAlloc, void **, size_t, unsigned)                                             \
    X(int, cuMemsetD8Async, void *, unsigned char, size_t, void *)                                \
    X(int, cuMemcpyHtoDAsync_v2, void *, const void *, size_t, void *)                            \
    X(int, cuMemcpyDtoHAsync_v2, void *, void *, size_t, void *)                                  \
    X(int, cuMemcpyDtoDAsync_v2, void *, void *, size_t, void *)                                  \
    X(int, cuMemcpy2DAsync_v2, const CudaCopy2D *, void *)                                        \
    X(int, cuMemcpy3DAsync_v2, const CudaCopy3D *, void *)                                        \
    X(int, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
      unsigned, void *, void **, void **)                                                         \
    X(int, cuEventCreate, void **, unsigned)                                                      \
    X(int, cuEventRecord, void *, void *)                                                         \
    X(int, cuEventQuery, void *)                                                                  \
    X(int, cuStreamSynchronize, void *)

static struct { CUDA_FUNCTIONS(DECLARE) } cu;

static const char *cuda_bind(void *library) {
#define BIND(result, name, ...)                                                                   \
    if (!(cu.name = dlsym(library, #name)))                                                       \
        return #name;
    CUDA_FUNCTIONS(BIND)
#undef BIND
    return 0;
}

/* Makes a driver call in the device's context, and leaves the thread's own as it was. Each call
   does so, because Python code that runs between two of them may use another GPU. */
#define IN_CONTEXT(device, call)                                                                  \
    ({                                                                                            \
        void *current = 0;                                                                        \
        int code = cu.cuCtxGetCurrent(&current), differs = current != (device)->is.context;       \
        if (!code && !(differs && (code = cu.cuCtxPushCurrent_v2((device)->is.context)))) {       \
            code = cu.call;                                                                       \
            if (differs)                                                                          \
                cu.cuCtxPopCurrent_v2(&current);                                                  \
        }                                                                                         \
        code;                                                                                     \
    })

static int cuda_allocate(Device *device, ol_index bytes, void *host, int read_only, void **memory) {
    int result = IN_CONTEXT(device, cuMemAlloc_v2(memory, bytes));
    return result == CUDA_OUT_OF_MEMORY ? NO_ROOM : result;
}

static void cuda_free(Device *device, void *memory) {
    IN_CONTEXT(device, cuStreamSynchronize(LEGACY_STREAM)); /* cuMemFree does not promise to. */
    IN_CONTEXT(device, cuMemFree_v2(memory));
}

static int cuda_pin(Device *device, ol_index bytes, void **host) {
    return IN_CONTEXT(device, cuMemHostAlloc(host, bytes, 0));
}

static int cuda_zero(Device *device, void *memory, ol_index bytes) {
    return IN_CONTEXT(device, cuMemsetD8Async(memory, 0, bytes, LEGACY_STREAM));
}

static CudaPlane cuda_plane(const Side *side, int on_host) {
    char *start = (char *)side->memory + side->offset;
    return on_host
               ? (CudaPlane){.type = CUDA_HOST_MEMORY, .host = start, .pitch = side->pitch[0]}
               : (CudaPlane){.type = CUDA_DEVICE_MEMORY, .device = start, .pitch = side->pitch[0]};
}

static CudaVolume cuda_volume(CudaPlane plane, const Side *side) {
    return (CudaVolume){.type = plane.type, .host = plane.host, .device = plane.device,
                        .pitch = plane.pitch, .height = side->pitch[1] / side->pitch[0]};
}

static int cuda_copy(Device *device, const Box *box) {
    CudaPlane from = cuda_plane(&box->from, box->direction == TO_DEVICE);
    CudaPlane to = cuda_plane(&box->to, box->direction == TO_HOST);
    size_t width = box->width;
    int result;
    if (box->count[1] > 1) {
        CudaCopy3D copy = {cuda_volume(from, &box->from), cuda_volume(to, &box->to), width,
                           box->count[0], box->count[1]};
        result = IN_CONTEXT(device, cuMemcpy3DAsync_v2(&copy, LEGACY_STREAM));
    } else if (box->count[0] > 1) {
        CudaCopy2D copy = {from, to, width, box->count[0]};
        result = IN_CONTEXT(device, cuMemcpy2DAsync_v2(&copy, LEGACY_STREAM));
    } else if (box->direction == TO_DEVICE) {
        return IN_CONTEXT(device, cuMemcpyHtoDAsync_v2(to.device, from.host, width, LEGACY_STREAM));
    } else if (box->direction == TO_HOST) {
        return IN_CONTEXT(device, cuMemcpyDtoHAsync_v2(to.host, from.device, width, LEGACY_STREAM));
    } else {
        return IN_CONTEXT(device,
                          cuMemcpyDtoDAsync_v2(to.device, from.device, width, LEGACY_STREAM));
    }
    /* The driver may refuse pitches that cuMemAllocPitch did not choose. */
    return result == CUDA_INVALID_VALUE ? TOO_INTRICATE : result;
}

static int cuda_launch(Device *device, const KernelCall *call) {
    return IN_CONTEXT(device, cuLaunchKernel(call->kernel, call->groups, 1, 1, call->lanes_x,
                                             call->lanes_y, 1, 0, LEGACY_STREAM, call->values, 0));
}

static int cuda_mark(Device *device, void **marker) {
    int result = *marker ? 0 : IN_CONTEXT(device, cuEventCreate(marker, CUDA_EVENT_WITHOUT_TIMING));
    return result ? result : IN_CONTEXT(device, cuEventRecord(*marker, LEGACY_STREAM));
}

/* The driver's own waits are deaf to Ctrl-C. A nap takes 50 microseconds at the least, so it comes
   only once that is a small part of the wait. */
static int cuda_reach(Device *device, void *marker, ol_index waited) {
    enum { SPIN = 2000000, LONGEST_NAP = 1000000 };
    int result = IN_CONTEXT(device, cuEventQuery(marker));
    if (result != CUDA_NOT_READY)
        return result;
    if (waited > SPIN)
        nanosleep(&(struct timespec){0, least(waited / 128, LONGEST_NAP)}, 0);
    return PENDING;
}

/* A copy and not a fill, which might need a multiprocessor that the running kernel holds. */
static int cuda_overtake(Device *device, void *memory, const int *word) {
    void *stream = device->is.side_queue;
    int result = IN_CONTEXT(device, cuMemcpyHtoDAsync_v2(memory, word, sizeof *word, stream));
    return result ? result : IN_CONTEXT(device, cuStreamSynchronize(stream));
}

const Backend offloom_cuda = {
    1,         cuda_bind,   cuda_allocate, cuda_free,  cuda_pin,      cuda_zero,
    cuda_copy, cuda_launch, cuda_mark,     cuda_reach, cuda_overtake,
};
