/* Device memory, and the pool that keeps it for the next call.

   A block can be used again while work on it is still in the queue, since the queue is in order. */

typedef struct Block {
    Device *device;
    void *memory;
    char *address; /* stands for it in phantoms */
    ol_index bytes;
    int references;
    int counted;  /* the present call has reported it to the profile */
    int borrowed; /* it is the host's own memory */
    uint32_t mapping; /* the number that a profile knows it by, or zero */
    struct Block *next;
} Block;

enum { FINEST_STEP = 512, COARSEST_STEP = 32 << 20, MOST_KEPT_BLOCKS = 256, MOST_SPARES = 64 };
#define LARGEST_BLOCK ((ol_index)1 << 56)

static const char BLOCK_CAPSULE[] = "offloom.block";

/* Eight sizes to a power of two. Atomics on small elements touch their whole 32-bit word. */
static ol_index size_class(const Device *device, ol_index bytes) {
    bytes = greatest(bytes, 1);
    if (!device->is.most_kept)
        return round_up(bytes, 4);
    ol_index step = ((ol_index)1 << (63 - __builtin_clzll(bytes))) / 8;
    return round_up(bytes, least(greatest(step, FINEST_STEP), COARSEST_STEP));
}

static Block *unlink_fit(Block **link, ol_index bytes, ol_index slack) {
    for (; *link; link = &(*link)->next) {
        Block *block = *link;
        if (block->bytes >= bytes && block->bytes <= bytes + slack) {
            *link = block->next;
            return block;
        }
    }
    return 0;
}

static void free_blocks(Block *block) {
    for (Block *next; block; block = next) {
        Device *device = block->device;
        next = block->next;
        device->backend->free(device, block->memory);
        if (!block->borrowed)
            __atomic_fetch_sub(&device->held_bytes, block->bytes, __ATOMIC_RELAXED);
        if (!device->backend->has_addresses)
            munmap(block->address, block->bytes);
        free(block);
    }
}

/* Where a driver shows no addresses, reserved ones let arrays be compared for overlap. */
static int new_block(Device *device, ol_index bytes, void *host, int read_only, Block **result) {
    /* OpenCL drivers promise more than they have, and fail at some later command. */
    if (!host && LOAD(device->held_bytes) + bytes > device->is.capacity)
        return NO_ROOM;
    Block *block = calloc(1, sizeof(Block));
    int code =
        block ? device->backend->allocate(device, bytes, host, read_only, &block->memory) : NO_ROOM;
    if (!code) {
        block->address = device->backend->has_addresses
                             ? block->memory
                             : mmap(0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block->address == MAP_FAILED) {
            device->backend->free(device, block->memory);
            code = NO_ROOM;
        }
    }
    if (code) {
        free(block);
        return code;
    }
    block->device = device;
    block->bytes = bytes;
    block->borrowed = host != 0;
    if (!host)
        __atomic_fetch_add(&device->held_bytes, bytes, __ATOMIC_RELAXED);
    *result = block;
    return 0;
}

/* Adds a list of blocks to the pool. Returns the oldest ones, as far as it then exceeds `limit`. */
static Block *keep(Device *device, Block *blocks, ol_index limit) {
    Block *excess = 0;
    pthread_mutex_lock(&device->lock);
    for (Block *next; blocks; blocks = next) {
        next = blocks->next;
        blocks->counted = 0;
        blocks->next = device->kept;
        device->kept = blocks;
        device->kept_bytes += blocks->bytes;
        device->kept_count++;
    }
    if (device->kept_bytes > limit || (device->kept_count > MOST_KEPT_BLOCKS && limit < ENDLESS)) {
        device->kept_bytes = device->kept_count = 0;
        for (Block **link = &device->kept, *block; (block = *link);) {
            if (device->kept_bytes + block->bytes <= limit &&
                device->kept_count < MOST_KEPT_BLOCKS) {
                device->kept_bytes += block->bytes;
                device->kept_count++;
                link = &block->next;
            } else {
                *link = block->next;
                block->next = excess;
                excess = block;
            }
        }
    }
    pthread_mutex_unlock(&device->lock);
    return excess;
}

/* Freeing may wait for the queue, so with a limit of ENDLESS nothing is freed. */
static void return_spares(Session *session, ol_index limit) {
    Block *excess = keep(session->device, session->spares, limit);
    session->spares = 0;
    session->spare_count = 0;
    if (excess)
        yield_to_python(session->context->call);
    free_blocks(excess);
}

static Block *reuse_block(Session *session, ol_index bytes) {
    Device *device = session->device;
    ol_index slack = device->is.most_kept ? bytes / 4 : 0;
    Block *block = unlink_fit(&session->spares, bytes, slack);
    if (block) {
        session->spare_count--;
        return block;
    }
    if (session->spare_count > MOST_SPARES)
        return_spares(session, device->is.most_kept);
    pthread_mutex_lock(&device->lock);
    if ((block = unlink_fit(&device->kept, bytes, slack))) {
        device->kept_bytes -= block->bytes;
        device->kept_count--;
    }
    pthread_mutex_unlock(&device->lock);
    return block;
}

/* Frees all that is not in use. A kernel's failure comes first: Python would not have got here. */
static int make_space(Session *session) {
    if (drain(session))
        return 1;
    take_gil(session->context->call);
    PyGC_Collect();
    return_spares(session, 0);
    return is_interrupted(session);
}

/* A block with one reference, or null. It uses the memory at `host`, if that is not null. */
static Block *allocate_block(Session *session, ol_index bytes, void *host, int read_only) {
    Device *device = session->device;
    ol_index size = host ? bytes : size_class(device, least(bytes, LARGEST_BLOCK));
    Block *block = host ? 0 : reuse_block(session, size);
    if (!block) {
        if (is_interrupted(session))
            return 0;
        int code = new_block(device, size, host, read_only, &block);
        if (code == NO_ROOM) {
            if (make_space(session))
                return 0;
            code = new_block(device, size, host, read_only, &block);
        }
        if (allocation_fails(session, code, bytes))
            return 0;
    }
    block->references = 1;
    block->next = 0;
    return block;
}

/* `host` is the address of what it will mirror, and null for an `ol.Array`. */
static Block *allocate_array_block(Session *session, ol_index bytes, const Identity *identity,
                                   const char *host) {
    const Recorder *own = recorder_of(session);
    ol_index start = own ? nanoseconds() : 0;
    Block *block = allocate_block(session, bytes, 0, 0);
    if (own && block && !block->counted && bytes) {
        Event event = event_of(session, ALLOCATE, identity);
        event.flags = host ? NEEDED : 0;
        event.mapping = block->mapping = own->new_mapping();
        event.address = identity->array ? (uint64_t)host + identity->offset : 0;
        event.bytes = bytes;
        event.start = start;
        event.duration = nanoseconds() - start;
        own->record(&event, 0, 0);
        block->counted = 1;
    }
    return block;
}

static void trace_block(const Recorder *own, const Block *block, int kind, int flags) {
    if (!own || !block || !block->mapping)
        return;
    Event event = {.kind = kind, .flags = flags, .device = block->device->number,
                   .mapping = block->mapping, .start = nanoseconds()};
    own->record(&event, 0, 0);
}

static void trace_release(const Recorder *own, Block *block) {
    trace_block(own, block, RELEASE, 0);
    block->mapping = 0;
}

static int is_last_reference(Block *block) {
    return __atomic_sub_fetch(&block->references, 1, __ATOMIC_ACQ_REL) == 0;
}

static void release_block(Session *session, Block *block) {
    if (block->borrowed)
        drain(session); /* The host is about to free the memory, or to use it. */
    if (!is_last_reference(block))
        return;
    trace_release(recorder_of(session), block);
    if (block->borrowed) {
        free_blocks(block);
        return;
    }
    block->next = session->spares;
    session->spares = block;
    session->spare_count++;
}

/* --- A capsule is the base of the phantoms over a block. --- */

static void release_capsule(Object *capsule) {
    Block *block = PyCapsule_GetPointer(capsule, BLOCK_CAPSULE);
    Device *device = block->device;
    if (is_lost(device) || !is_last_reference(block))
        return;
    trace_release(recorder, block);
    Block *excess = block->borrowed ? block : keep(device, block, device->is.most_kept);
    if (excess) {
        void *thread_state = PyEval_SaveThread();
        free_blocks(excess);
        PyEval_RestoreThread(thread_state);
    }
}

static Object *capsule_for(Block *block) {
    Object *capsule = PyCapsule_New(block, BLOCK_CAPSULE, release_capsule);
    if (capsule)
        __atomic_fetch_add(&block->references, 1, __ATOMIC_RELAXED);
    return capsule;
}

/* Null if the memory is another library's. */
static const Block *block_behind(const Array *phantom) {
    Object *base = phantom->base;
    while (base && (base->type == phantom->head.type || base->type == PyArray_Type))
        base = ((Array *)base)->base;
    return PyCapsule_IsValid(base, BLOCK_CAPSULE) ? PyCapsule_GetPointer(base, BLOCK_CAPSULE) : 0;
}

/* Where the driver finds an address of a phantom's. */
static Side locate(Session *session, const Array *phantom, char *address) {
    enum { BASE_ALIGNMENT = 256 }; /* as of any allocation */
    const Block *block = block_behind(phantom);
    if (block)
        return (Side){block->memory, address - block->address};
    session->borrows = 1;
    ol_index offset = (size_t)address % BASE_ALIGNMENT;
    return (Side){address - offset, offset};
}

/* --- A session's life --- */

static int open_session(Session *session, Context *context, Device *device) {
    *session = (Session){context, device};
    return is_lost(device) && STOP(session, "fork_error", "");
}

static void close_session(Session *session) {
    if (is_lost(session->device))
        return;
    drain(session);
    if (recorder_of(session))
        flush_launch(session, nanoseconds());
    return_channel(session);
    return_spares(session, session->busy ? ENDLESS : session->device->is.most_kept);
    free(session->wanted.combs);
    free(session->part.combs);
    free(session->scratch.combs);
}
