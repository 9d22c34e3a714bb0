/* The device's services for an exported function. Calls take turns, and leave nothing there. */

typedef struct Mirror { void *memory; ol_index bytes; Set stale[2]; } Mirror;

enum { SPARES = 8 };
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static jmp_buf way_out;
static char device_message[1024];
static void *status_words;
static int may_have_failed, kernel_outcome;
static struct { void *memory; ol_index bytes; } spares[SPARES];

void offloom_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(device_message, sizeof device_message, format, values);
    va_end(values);
    longjmp(way_out, 1);
}

static void free_spares(void) {
    for (int index = 0; index < SPARES; index++) {
        if (spares[index].memory)
            device.backend->free(&device, spares[index].memory);
        spares[index].memory = 0;
    }
}

/* Loops make arrays of one size again and again. */
static void keep_as_spare(Buffer *buffer) {
    static unsigned next;
    Mirror *mirror = buffer->mirror;
    __auto_type spare = spares + next++ % SPARES;
    if (spare->memory)
        device.backend->free(&device, spare->memory);
    spare->memory = mirror->memory, spare->bytes = mirror->bytes;
    free(mirror->stale[0].combs), free(mirror->stale[1].combs), free(mirror);
    buffer->mirror = 0;
}

static Mirror *mirror_of(Buffer *buffer, ol_index bytes) {
    if (buffer->mirror)
        return buffer->mirror;
    Mirror *mirror = buffer->mirror = needed(calloc(1, sizeof *mirror));
    mirror->bytes = bytes / 8 * 8 + 8; /* Atomics work on whole words. */
    apply(mirror->stale + OL_DEVICE, UNION, RANGE(0, bytes));
    for (int index = 0; index < SPARES && !mirror->memory; index++)
        if (spares[index].bytes == mirror->bytes)
            mirror->memory = spares[index].memory, spares[index].memory = 0;
    for (int tries = 2; !mirror->memory; free_spares()) {
        void *memory;
        int code = device.backend->allocate(&device, mirror->bytes, 0, 0, &memory);
        must(code == NO_ROOM && --tries ? 0 : code, "allocating");
        if (!code)
            return mirror->memory = memory, mirror;
    }
    return mirror;
}

static int has_failed(void) {
    ol_value words[2];
    if (may_have_failed) {
        start_copy(OL_HOST, (char *)words, status_words, 0, run(0, sizeof words));
        finish();
        kernel_outcome = words[0].i ? words[1].i : -1;
    }
    may_have_failed = 0;
    return kernel_outcome >= 0;
}

static int use(Buffer *buffer, const Set *set, int side, int mode) {
    static Set wanted;
    if (!set->count || (side == OL_HOST && !buffer->mirror))
        return 0;
    Mirror *mirror = mirror_of(buffer, buffer->bytes);
    if (mode & OL_READ && mirror->stale[side].count) {
        if (side == OL_HOST && has_failed())
            return 1;
        intersect(&wanted, mirror->stale + side, set);
        needed(wanted.broken ? 0 : &wanted);
        for (ol_index index = 0; index < wanted.count; index++)
            start_copy(side, buffer->data, mirror->memory, 0, wanted.combs[index]);
        if (wanted.count)
            finish();
    }
    apply(mirror->stale + side, DIFFERENCE, set);
    if (mode & OL_WRITE)
        apply(mirror->stale + !side, UNION, set);
    return 0;
}

static int serve_fresh(ol_context *context, ol_buffer *buffer, ol_index bytes, int contents) {
    Mirror *mirror = mirror_of((Buffer *)buffer, bytes);
    mirror->stale[OL_DEVICE].count = 0;
    if (contents == OL_ZEROS)
        must(device.backend->zero(&device, mirror->memory, mirror->bytes), "allocating");
    return 0;
}

static int serve_use(ol_context *context, ol_buffer *buffer, const void *data, ol_index bytes,
                     int ndim, const ol_axis *axes, int side, int mode) {
    static Set set, scratch;
    Section section;
    if (!buffer)
        return 0;
    section_from_axes(&section, (char *)data - (char *)buffer->data, bytes, ndim, axes);
    set_from_section(&set, &section, &scratch);
    return use((Buffer *)buffer, needed(set.broken ? 0 : &set), side, mode);
}

static int serve_enqueue(ol_context *context, const ol_grid *grid, int count,
                         const ol_argument *arguments) {
    Side places[count + 1];
    for (int index = 0; index < count; index++) {
        Buffer *buffer = arguments[index].is_array ? (Buffer *)arguments[index].buffer : 0;
        places[index] = (Side){buffer ? mirror_of(buffer, buffer->bytes)->memory : status_words,
                               buffer ? (char *)arguments[index].value.p - (char *)buffer->data : 0};
    }
    start_kernel(grid, status_words, count, arguments, places);
    may_have_failed |= grid->may_fail;
    return 0;
}

static void fetch(Buffer *buffer) {
    if (buffer)
        use(buffer, RANGE(0, buffer->bytes), OL_HOST, OL_READ);
}

static void begin_call(Context *context) {
    static const ol_device_services services = {serve_fresh, serve_use, serve_enqueue};
    ol_index bytes = (2 + offloom_out_slots) * sizeof(ol_value);
    if (!status_words) {
        void *words;
        free(kernels), kernels = 0;
        open_device();
        must(device.backend->allocate(&device, bytes, 0, 0, &words), "allocating");
        status_words = words;
    }
    must(device.backend->zero(&device, status_words, bytes), "starting");
    may_have_failed = 0, kernel_outcome = -1;
    drop_mirror = keep_as_spare;
    context->visible.device = &services;
}

static void end_call(Buffer *arguments, int count) {
    for (Buffer *buffer = arguments; buffer < arguments + count; buffer++)
        if (buffer->mirror)
            keep_as_spare(buffer);
    free_spares();
}
