/* An OpenCL 1.2 driver. */

enum { CL_ALLOCATION_FAILURE = -4, CL_OUT_OF_RESOURCES = -5, CL_OUT_OF_HOST_MEMORY = -6 };
enum { CL_INVALID_VALUE = -30, CL_INVALID_BUFFER_SIZE = -61 };
enum { CL_READ_WRITE = 1, CL_READ_ONLY = 4, CL_USE_HOST_PTR = 8, CL_ALLOC_HOST_PTR = 16 };
enum { CL_MAP_READ_WRITE = 3, CL_COMPLETE = 0, CL_EXECUTION_STATUS = 0x11D3 };

/* The last three parameters of every command: events to wait for, and its own. */
#define EVENTS unsigned, void *const *, void **
#define NO_EVENTS 0, 0, 0
#define RECTANGLE const size_t *, const size_t *, const size_t *, size_t, size_t, size_t, size_t

#define OPENCL_FUNCTIONS(X)                                                                       \
    X(void *, clCreateBuffer, void *, unsigned long long, size_t, void *, int *)                  \
    X(int, clReleaseMemObject, void *)                                                            \
    X(void *, clEnqueueMapBuffer, void *, void *, unsigned, unsigned long long, size_t, size_t,   \
      EVENTS, int *)                                                                              \
    X(int, clEnqueueFillBuffer, void *, void *, const void *, size_t, size_t, size_t, EVENTS)     \
    X(int, clEnqueueReadBuffer, void *, void *, unsigned, size_t, size_t, void *, EVENTS)         \
    X(int, clEnqueueWriteBuffer, void *, void *, unsigned, size_t, size_t, const void *, EVENTS)  \
    X(int, clEnqueueCopyBuffer, void *, void *, void *, size_t, size_t, size_t, EVENTS)           \
    X(int, clEnqueueReadBufferRect, void *, void *, unsigned, RECTANGLE, void *, EVENTS)          \
    X(int, clEnqueueWriteBufferRect, void *, void *, unsigned, RECTANGLE, void *, EVENTS)         \
    X(int, clEnqueueCopyBufferRect, void *, void *, void *, RECTANGLE, EVENTS)                    \
    X(int, clSetKernelArg, void *, unsigned, size_t, const void *)                                \
    X(int, clEnqueueNDRangeKernel, void *, void *, unsigned, const size_t *, const size_t *,      \
      const size_t *, EVENTS)                                                                     \
    X(int, clEnqueueMarkerWithWaitList, void *, EVENTS)                                           \
    X(int, clSetEventCallback, void *, int, void (*)(void *, int, void *), void *)                \
    X(int, clGetEventInfo, void *, unsigned, size_t, void *, size_t *)                            \
    X(int, clReleaseEvent, void *)                                                                \
    X(int, clFlush, void *)

static struct { OPENCL_FUNCTIONS(DECLARE) } cl;

/* `library` is the one that made the handles. Like the dynamic linker, this prefers what was
   preloaded, as Oclgrind is, to the loader that the library brings along. */
static const char *opencl_bind(void *library) {
#define BIND(result, name, ...)                                                                   \
    if (!(cl.name = dlsym(RTLD_DEFAULT, #name)) && !(cl.name = dlsym(library, #name)))            \
        return #name;
    OPENCL_FUNCTIONS(BIND)
#undef BIND
    return 0;
}

static int opencl_allocate(Device *device, ol_index bytes, void *host, int read_only,
                           void **memory) {
    int code, flags = (read_only ? CL_READ_ONLY : CL_READ_WRITE) | (host ? CL_USE_HOST_PTR : 0);
    *memory = cl.clCreateBuffer(device->is.context, flags, bytes, host, &code);
    int is_full = code == CL_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES ||
                  code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
    return is_full ? NO_ROOM : code;
}

static void opencl_free(Device *device, void *memory) {
    cl.clReleaseMemObject(memory);
}

static int opencl_pin(Device *device, ol_index bytes, void **host) {
    if (device->is.unified)
        return posix_memalign(host, 64, bytes) ? CL_OUT_OF_HOST_MEMORY : 0;
    int code;
    void *buffer =
        cl.clCreateBuffer(device->is.context, CL_READ_WRITE | CL_ALLOC_HOST_PTR, bytes, 0, &code);
    if (code)
        return code;
    *host = cl.clEnqueueMapBuffer(device->is.side_queue, buffer, 1, CL_MAP_READ_WRITE, 0, bytes,
                                  NO_EVENTS, &code);
    if (code)
        cl.clReleaseMemObject(buffer);
    return code;
}

static int opencl_zero(Device *device, void *memory, ol_index bytes) {
    static const int zero;
    return cl.clEnqueueFillBuffer(device->is.queue, memory, &zero, sizeof zero, 0, bytes,
                                  NO_EVENTS);
}

static int opencl_copy(Device *device, const Box *box) {
    void *queue = device->is.queue;
    int fetches = box->direction == TO_HOST, planes = box->count[1] > 1;
    /* The device's side comes first in every command, or the source if both are. */
    const Side *first = box->direction == TO_DEVICE ? &box->to : &box->from;
    const Side *second = box->direction == TO_DEVICE ? &box->from : &box->to;
    char *host = (char *)second->memory + second->offset;
    if (box->count[0] == 1) {
        if (box->direction == ON_DEVICE)
            return cl.clEnqueueCopyBuffer(queue, first->memory, second->memory, first->offset,
                                          second->offset, box->width, NO_EVENTS);
        return fetches ? cl.clEnqueueReadBuffer(queue, first->memory, 0, first->offset, box->width,
                                                host, NO_EVENTS)
                       : cl.clEnqueueWriteBuffer(queue, first->memory, 0, first->offset, box->width,
                                                 host, NO_EVENTS);
    }
    size_t origin[3] = {first->offset},
           other[3] = {box->direction == ON_DEVICE ? second->offset : 0};
    size_t region[3] = {box->width, box->count[0], box->count[1]};
#define SHAPE                                                                                     \
    origin, other, region, first->pitch[0], planes * first->pitch[1], second->pitch[0],           \
        planes * second->pitch[1]
    int code =
        box->direction == ON_DEVICE
            ? cl.clEnqueueCopyBufferRect(queue, first->memory, second->memory, SHAPE, NO_EVENTS)
            : (fetches ? cl.clEnqueueReadBufferRect : cl.clEnqueueWriteBufferRect)(
                  queue, first->memory, 0, SHAPE, host, NO_EVENTS);
#undef SHAPE
    /* Some drivers want room for the gap after the last row. */
    return code == CL_INVALID_VALUE ? TOO_INTRICATE : code;
}

static int opencl_launch(Device *device, const KernelCall *call) {
    size_t local[2] = {call->lanes_x, call->lanes_y};
    size_t global[2] = {call->groups * call->lanes_x, call->lanes_y};
    int code = 0;
    pthread_mutex_lock(&device->launching); /* Arguments are state of the kernel. */
    for (ol_index index = 0; !code && index < call->count; index++)
        code = cl.clSetKernelArg(call->kernel, index, call->sizes[index], call->values[index]);
    if (!code)
        code = cl.clEnqueueNDRangeKernel(device->is.queue, call->kernel, 2, 0, global, local,
                                         NO_EVENTS);
    pthread_mutex_unlock(&device->launching);
    return code;
}

/* Waiters sleep until any marker is reached, since spinning would take a core from a CPU device. */
static pthread_mutex_t arrival_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrival = PTHREAD_COND_INITIALIZER;
static ol_index arrivals;

static void announce_arrival(void *event, int status, void *data) {
    pthread_mutex_lock(&arrival_lock);
    __atomic_fetch_add(&arrivals, 1, __ATOMIC_RELEASE);
    pthread_cond_broadcast(&arrival);
    pthread_mutex_unlock(&arrival_lock);
}

static int opencl_mark(Device *device, void **marker) {
    if (*marker)
        cl.clReleaseEvent(*marker);
    *marker = 0;
    int code = cl.clEnqueueMarkerWithWaitList(device->is.queue, 0, 0, marker);
    if (!code)
        code = cl.clSetEventCallback(*marker, CL_COMPLETE, announce_arrival, 0);
    return code ? code : cl.clFlush(device->is.queue);
}

static int opencl_reach(Device *device, void *marker, ol_index waited) {
    enum { LONGEST_SLEEP = 10000000, SECOND = 1000000000 };
    ol_index seen = LOAD(arrivals);
    int status, code = cl.clGetEventInfo(marker, CL_EXECUTION_STATUS, sizeof status, &status, 0);
    if (code || status <= CL_COMPLETE)
        return code ? code : status;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    ol_index due = now.tv_nsec + LONGEST_SLEEP;
    pthread_mutex_lock(&arrival_lock);
    if (arrivals == seen)
        pthread_cond_timedwait(&arrival, &arrival_lock,
                               &(struct timespec){now.tv_sec + due / SECOND, due % SECOND});
    pthread_mutex_unlock(&arrival_lock);
    return PENDING;
}

static int opencl_overtake(Device *device, void *memory, const int *word) {
    return cl.clEnqueueWriteBuffer(device->is.side_queue, memory, 1, 0, sizeof *word, word,
                                   NO_EVENTS);
}

const Backend offloom_opencl = {
    0,           opencl_bind,   opencl_allocate, opencl_free,  opencl_pin,      opencl_zero,
    opencl_copy, opencl_launch, opencl_mark,     opencl_reach, opencl_overtake,
};
