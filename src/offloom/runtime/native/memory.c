/* Buffers, and handing them over to NumPy. A buffer's header lies just before its data. */

enum {
    ALIGNMENT = 64,
    SPARE_BYTES = 128 << 10,    /* from here malloc may give freed pages back to the system */
    HUGE_PAGE_BYTES = 4 << 20,  /* as in NumPy */
    LAZY_ZERO_BYTES = 32 << 20, /* from here fresh pages, zeroed on first use, beat memset */
    PAGE = 4096,
    HUGE_PAGE = 2 << 20,
    SHELVES = 16,
    SHELVED_BYTES = 32 << 20,
};

/* Freed buffers of middle size, kept for any later call, since small pages are slow to get. */
static Buffer *shelves[SHELVES];
static ol_index shelved_bytes;
static unsigned turn;

static int suits(const Buffer *buffer, ol_index bytes) {
    return bytes <= buffer->room && buffer->room / 2 < bytes;
}

static Buffer *reuse(Buffer *buffer, ol_index bytes, int zeroed) {
    *buffer = (Buffer){.data = buffer->data, .block = buffer->block, .bytes = bytes,
                       .room = buffer->room};
    if (zeroed)
        __builtin_memset(buffer->data, 0, bytes);
    return buffer;
}

/* Puts a buffer, or null, on a shelf. Gives what lay there. */
static Buffer *exchange(unsigned shelf, Buffer *buffer) {
    ol_index added = buffer ? buffer->room : 0;
    buffer = __atomic_exchange_n(&shelves[shelf % SHELVES], buffer, __ATOMIC_ACQ_REL);
    __atomic_fetch_add(&shelved_bytes, added - (buffer ? buffer->room : 0), __ATOMIC_RELAXED);
    return buffer;
}

static void free_buffer(Buffer *buffer) {
    if (buffer->room >= SPARE_BYTES && buffer->room < HUGE_PAGE_BYTES) {
        unsigned shelf = __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED), last = shelf + SHELVES;
        int has_room = LOAD(shelved_bytes) + buffer->room <= SHELVED_BYTES;
        while (shelf != last && !LOAD(shelves[shelf % SHELVES]) != has_room)
            shelf++;
        buffer = exchange(shelf, buffer);
        for (Buffer *old; LOAD(shelved_bytes) > SHELVED_BYTES && ++shelf != last + SHELVES;)
            if ((old = exchange(shelf, 0)))
                free(old->block);
    }
    if (buffer)
        free(buffer->block);
}

static Buffer *take_shelved(ol_index bytes, int zeroed) {
    for (unsigned shelf = 0; shelf < SHELVES; shelf++) {
        Buffer *buffer = LOAD(shelves[shelf]) ? exchange(shelf, 0) : 0;
        if (buffer && suits(buffer, bytes))
            return reuse(buffer, bytes, zeroed);
        if (buffer && (buffer = exchange(shelf, buffer)))
            free(buffer->block);
    }
    return 0;
}

static Buffer *new_buffer(ol_index bytes, int zeroed) {
    if (bytes < 0)
        return 0;
    int is_huge = bytes >= HUGE_PAGE_BYTES;
    Buffer *buffer = bytes >= SPARE_BYTES && !is_huge ? take_shelved(bytes, zeroed) : 0;
    if (buffer)
        return buffer;
    size_t size = (size_t)bytes + sizeof(Buffer) + ALIGNMENT, spare = 0;
    /* Large arrays start at different offsets, or they would compete for the same cache sets. */
    size_t offset = is_huge ? __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 8 * (PAGE + 512) : 0;
    if (is_huge) {
        size += offset;
        size += -size % HUGE_PAGE < size / 8 ? -size % HUGE_PAGE : 0;
        spare = HUGE_PAGE;
    }
    /* calloc might clear it before it is advised to have huge pages. */
    int is_lazy = zeroed && (!is_huge || bytes >= LAZY_ZERO_BYTES);
    char *block = is_lazy ? calloc(size + spare, 1) : malloc(size + spare), *start = block;
    if (!block)
        return 0;
    if (is_huge) {
        start += -(size_t)block % HUGE_PAGE;
#ifdef MADV_HUGEPAGE
        madvise(start, size, MADV_HUGEPAGE);
#endif
    }
    char *data = start + offset + sizeof(Buffer);
    data += -(size_t)data % ALIGNMENT;
    buffer = (Buffer *)data - 1;
    *buffer = (Buffer){.data = data, .block = block, .bytes = bytes, .room = bytes};
    return reuse(buffer, bytes, zeroed && !is_lazy);
}

static void free_spares(Context *context) {
    while (context->spare) {
        Buffer *buffer = context->spare;
        context->spare = buffer->next;
        free_buffer(buffer);
    }
}

/* Spares are freed before new memory is asked for, so keeping them never raises the peak. */
static Buffer *take_spare(Context *context, ol_index bytes, int zeroed) {
    if (!zeroed || bytes < LAZY_ZERO_BYTES)
        for (Buffer **link = &context->spare; *link; link = &(*link)->next) {
            Buffer *buffer = *link;
            if (!suits(buffer, bytes))
                continue;
            *link = buffer->next;
            return reuse(buffer, bytes, zeroed);
        }
    free_spares(context);
    return 0;
}

static ol_buffer *serve_allocate(ol_context *visible, ol_index bytes, int zeroed) {
    Context *context = (Context *)visible;
    Buffer *buffer = bytes >= SPARE_BYTES ? take_spare(context, bytes, zeroed) : 0;
    if (!buffer)
        buffer = new_buffer(bytes, zeroed);
    if (buffer)
        enlist(context, buffer);
    return (ol_buffer *)buffer;
}

static void discard(Context *context, Buffer *buffer) {
    Array *owner = buffer->owner;
    delist(buffer);
    if (buffer->mirror)
        context->call->version->hooks->discard(context, buffer);
    if (!owner && buffer->bytes >= SPARE_BYTES) {
        buffer->next = context->spare;
        context->spare = buffer;
        return;
    }
    if (!buffer->given)
        free(buffer->block);
    if (owner) {
        int entered = enter_python(context);
        Py_DecRef(&owner->head);
        leave_python(context, entered);
    }
}

/* --- NumPy frees and resizes an array's data through its handler. --- */

static void *handler_allocate(void *state, size_t bytes) {
    Buffer *buffer = new_buffer(bytes, 0);
    return buffer ? buffer->data : 0;
}

static void *handler_allocate_zeroed(void *state, size_t count, size_t size) {
    Buffer *buffer = new_buffer(count * size, 1);
    return buffer ? buffer->data : 0;
}

static void handler_free(void *state, void *data, size_t bytes) {
    if (data)
        free_buffer((Buffer *)data - 1);
}

static void *handler_reallocate(void *state, void *data, size_t bytes) {
    void *moved = handler_allocate(state, bytes);
    if (moved && data) {
        size_t before = ((Buffer *)data - 1)->bytes;
        __builtin_memcpy(moved, data, before < bytes ? before : bytes);
        handler_free(state, data, before);
    }
    return moved;
}

static MemoryHandler handler = {
    "offloom", 1, 0, handler_allocate, handler_allocate_zeroed, handler_reallocate, handler_free,
};
static Object *handler_capsule;

/* Makes `array`, which starts at the buffer's data, own it like any array of NumPy's. */
static void give(Buffer *buffer, Array *array) {
    array->flags |= OWNS_DATA;
    array->memory_handler = hold(handler_capsule);
    buffer->owner = (Array *)hold(array);
    buffer->given = 1;
}
