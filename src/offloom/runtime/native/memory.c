/* Counted buffers, and handing them over to NumPy.

   A buffer's header lies just before its data. Each context lists its live buffers, so nothing
   leaks however a function ends. */

enum {
    ALIGNMENT = 64,
    SPARE_BYTES = 128 << 10,    /* from here malloc may give freed pages back to the system */
    HUGE_PAGE_BYTES = 4 << 20,  /* as in NumPy */
    LAZY_ZERO_BYTES = 32 << 20, /* from here fresh pages, zeroed on first use, beat memset */
    PAGE = 4096,
};

static Buffer *new_buffer(ol_index bytes, int zeroed) {
    if (bytes < 0)
        return 0;
    size_t size = (size_t)bytes + sizeof(Buffer) + ALIGNMENT;
    char *block = zeroed ? calloc(size, 1) : malloc(size);
    if (!block)
        return 0;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE_BYTES)
        madvise(block - (size_t)block % PAGE, size + (size_t)block % PAGE, MADV_HUGEPAGE);
#endif
    char *data = block + sizeof(Buffer) + -(size_t)(block + sizeof(Buffer)) % ALIGNMENT;
    Buffer *buffer = (Buffer *)data - 1;
    *buffer = (Buffer){.data = data, .block = block, .bytes = bytes};
    return buffer;
}

static void enlist(Context *context, Buffer *buffer) {
    buffer->context = context;
    buffer->references = 1;
    buffer->next = context->live;
    buffer->link = &context->live;
    if (buffer->next)
        buffer->next->link = &buffer->next;
    context->live = buffer;
}

static void delist(Buffer *buffer) {
    *buffer->link = buffer->next;
    if (buffer->next)
        buffer->next->link = buffer->link;
}

static void free_spares(Context *context) {
    while (context->spare) {
        Buffer *buffer = context->spare;
        context->spare = buffer->next;
        free(buffer->block);
    }
}

/* Spares are freed before new memory is asked for, so keeping them never raises the peak. */
static Buffer *take_spare(Context *context, ol_index bytes, int zeroed) {
    if (!zeroed || bytes < LAZY_ZERO_BYTES)
        for (Buffer **link = &context->spare; *link; link = &(*link)->next) {
            Buffer *buffer = *link;
            if (buffer->bytes != bytes)
                continue;
            *link = buffer->next;
            if (zeroed)
                __builtin_memset(buffer->data, 0, bytes);
            return buffer;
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

static void discard_all(Context *context) {
    while (context->live)
        discard(context, context->live);
}

static void serve_retain(ol_context *visible, ol_buffer *handle) {
    Buffer *buffer = (Buffer *)handle;
    if (buffer && buffer->context == (Context *)visible)
        buffer->references++;
}

static void serve_release(ol_context *visible, ol_buffer *handle) {
    Buffer *buffer = (Buffer *)handle;
    if (buffer && buffer->context == (Context *)visible && --buffer->references == 0)
        discard(buffer->context, buffer);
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
        free(((Buffer *)data - 1)->block);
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
