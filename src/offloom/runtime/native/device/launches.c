/* Starting kernels, and reading how one failed. */

typedef struct { void *handle; ol_index most_lanes; } Kernel;

/* As `device.py` lays it out. Its method `load(wide)` gives the address of the kernels. */
typedef struct Module {
    Object *owner;
    const Kernel *kernels[2];
} Module;

enum { LAUNCHES_PER_MARK = 256, STATUS_PAGE = 4096 };
#define NARROW_ELEMENTS ((ol_index)1 << 31)

static const Kernel *kernels_of(Session *session, int wide) {
    Module *module = session->context->call->version->module;
    const Kernel *kernels = LOAD(module->kernels[wide]);
    if (kernels)
        return kernels;
    take_gil(session->context->call);
    Object *address = PyObject_CallMethod(module->owner, "load", "i", wide);
    if (!address) {
        stop_with_exception(session, 0);
        return 0;
    }
    kernels = (const Kernel *)PyLong_AsUnsignedLongLongMask(address);
    Py_DecRef(address);
    __atomic_store_n(&module->kernels[wide], kernels, __ATOMIC_RELEASE);
    return kernels;
}

static ol_index status_bytes(const Session *session) {
    return (2 + session->context->call->version->out_slots) * sizeof(ol_value);
}

/* With unified memory the words are the host's, which can then stop a kernel with a store. */
static int allocate_status(Session *session) {
    Channel *channel = session->channel;
    Device *device = session->device;
    if (channel->status) {
        if (drain(session))
            return 1;
        device->backend->free(device, channel->status);
        free(channel->status_on_host);
        channel->status = channel->status_on_host = 0;
        channel->status_bytes = channel->status_is_zero = 0;
    }
    ol_index bytes = round_up(status_bytes(session), STATUS_PAGE);
    void *host = 0, *status;
    if (device->is.unified && posix_memalign(&host, STATUS_PAGE, bytes))
        return lacks_host_memory(session);
    int code = device->backend->allocate(device, bytes, host, 0, &status);
    if (code == NO_ROOM && !make_space(session))
        code = device->backend->allocate(device, bytes, host, 0, &status);
    if (code) {
        free(host);
        return session->stopped || allocation_fails(session, code, bytes);
    }
    channel->status = status;
    channel->status_on_host = host;
    channel->status_bytes = bytes;
    return 0;
}

/* The words stay zero from call to call unless one fails. Clearing them is waited for, or it could
   undo the store that stops the kernels after it. */
static int prepare_status(Session *session) {
    Device *device = session->device;
    if (begin_work(session))
        return 1;
    Channel *channel = session->channel;
    if (!channel->words) {
        void *words;
        if (fails(session, device->backend->pin(device, 64, &words), "allocating pinned memory"))
            return 1;
        channel->words = words;
        channel->words[STOP_WORD] = -1;
    }
    if (channel->status_bytes < status_bytes(session) && allocate_status(session))
        return 1;
    if (channel->status_is_zero)
        return 0;
    if (fill_with_zeros(session, channel->status, channel->status_bytes) || drain(session))
        return 1;
    channel->status_is_zero = 1;
    return 0;
}

static int serve_enqueue(ol_context *visible, const ol_grid *grid, int count,
                         const ol_argument *arguments) {
    Session *session = session_of(visible);
    Device *device = session->device;
    if (grid->groups <= 0)
        return 0;
    if (!session->launches && prepare_status(session))
        return 1;

    enum { STATUS, FIRST_GROUP, LEADING };
    ol_value values[LEADING + 2 * count];
    void *pointers[LEADING + 2 * count];
    size_t sizes[LEADING + 2 * count];
    int passed = 0, wide = grid->wide != 0;
#define PASS(size, ...)                                                                           \
    (values[passed] = (ol_value){__VA_ARGS__}, pointers[passed] = values + passed,                \
     sizes[passed++] = size)
    PASS(sizeof(void *), .p = session->channel->status);
    PASS(sizeof(ol_index), .i = 0);
    for (const ol_argument *argument = arguments; argument < arguments + count; argument++) {
        if (!argument->is_array) {
            PASS(argument->bytes, .i = argument->value.i);
            continue;
        }
        Side place = {session->channel->status}; /* Any memory will do for an empty array. */
        Mirror *mirror = argument->buffer ? mirror_of(session, (Buffer *)argument->buffer) : 0;
        if (mirror && mirror->bytes && !provide_memory(session, mirror)) {
            place = mirror->place;
            place.offset += (char *)argument->value.p - mirror->host;
            wide |= mirror->bytes >= NARROW_ELEMENTS * argument->bytes;
        }
        PASS(sizeof(void *), .p = place.memory);
        PASS(sizeof(ol_index), .i = place.offset);
    }
#undef PASS

    const Kernel *kernel = session->stopped ? 0 : kernels_of(session, wide);
    if (!kernel || begin_work(session))
        return 1;
    kernel += grid->kernel;
    ol_index lanes = grid->lanes_x * grid->lanes_y;
    if (lanes > kernel->most_lanes)
        return STOP(session, "group_error", "LL", lanes, kernel->most_lanes);

    session->launches++;
    trace_launch(session);
    if (grid->may_fail && !session->unchecked_since)
        session->unchecked_since = nanoseconds();
    KernelCall call = {kernel->handle, 0, grid->lanes_x, grid->lanes_y, passed, pointers, sizes};
    for (ol_index *first = &values[FIRST_GROUP].i; *first < grid->groups; *first += call.groups) {
        call.groups = least(grid->groups - *first, device->is.most_groups);
        if (fails(session, device->backend->launch(device, &call), "launching a kernel"))
            return 1;
    }
    return session->launches % LAUNCHES_PER_MARK == 0 && keep_pace(session);
}

/* The outcome of the kernel that has failed, with its values in `out`. */
static int read_failure(Session *session) {
    ol_index bytes = status_bytes(session);
    ol_value words[bytes / sizeof(ol_value)];
    drain(session);
    if (session->context->call->error)
        return OL_STOPPED;
    session->stopped = session->unchecked_since = 0;
    Box box = contiguous_box(TO_HOST, (Side){words}, (Side){session->channel->status}, bytes);
    if (transfer(session, box, 0) || collect(session))
        return OL_STOPPED;
    memcpy(session->context->visible.out, words + 2, bytes - 2 * sizeof(ol_value));
    return words[1].i;
}
