/* The allocations and copies that OMPT reports, joined with what the directive says of them. */

enum { MOST_DEVICES = 256, LONGEST_BOOKKEEPING = 5000 };

/* As with host offloading. What comes back from there can be hashed while it is being copied. */
static char uses_host_memory[MOST_DEVICES];

/* A thread does one at a time. */
static __thread struct {
    Event event;
    Hashing job;
    uint64_t hashes[MOST_BLOCKS];
    int64_t start;
} operation;

/* The runtime's work since the last operation goes with this one, unless it was starting up. */
static void begin_operation(int64_t arrival) {
    int64_t before = directive ? arrival - directive->last_end : 0;
    operation.start = nanoseconds() - (before < LONGEST_BOOKKEEPING ? before : 0);
}

static void set_times(Event *event, int64_t end) {
    event->start = operation.start;
    event->duration = end - operation.start;
}

static void end_operation(int64_t end) {
    int64_t now = count_as_own(end);
    if (directive)
        directive->last_end = now;
}

static uint32_t site_of_operation(const void *code) {
    return directive ? directive->site : site_number(0, code);
}

static const Items *present_items(void) {
    static const Items none;
    return directive ? &directive->items : &none;
}

/* These would use device memory without a kernel that OpenMP knows of. */
static int has_other_device_libraries(void) {
    static const char *const names[] = {"cudaMalloc",  "cublasCreate_v2", "cusparseCreate",
                                        "cufftPlan1d", "hipMalloc",       "MPI_Init"};
    static int answer = -1;
    for (size_t index = 0; answer < 0 && index < sizeof names / sizeof *names; index++)
        if (dlsym(RTLD_DEFAULT, names[index]))
            answer = 1;
    return answer = answer > 0;
}

static int is_pointer_of_an_item(const Items *items, const char *host) {
    for (int index = 0; index < items->count; index++)
        if (items->types[index] & IS_POINTEE && items->bases[index] == host)
            return 1;
    return 0;
}

/* Fills in what the host knows of new device memory. */
static void identify(Mapping *mapping, const char *host, uint64_t bytes, uint32_t site) {
    const Items *items = present_items();
    /* Small firstprivate items share one allocation, which has no address on the host. */
    int index = host ? item_at(items, host) : item_of_type(items, IS_PRIVATE);
    if (index >= 0) {
        mapping->array = array_of_item(items, index);
        mapping->name = name_number(items, index);
        if (items->types[index] & IS_PRIVATE)
            mapping->flags = PRIVATE | NEEDED;
        else if ((uint64_t)items->sizes[index] < bytes)
            bytes = items->sizes[index];
        /* A kernel that is given the array's own start gets a section that begins later. */
        if (!mapping->flags && mapping->array < host)
            mapping->flags = OPEN;
    } else if (!host) {
        mapping->array = (char *)0 + site; /* It is omp_target_alloc's. */
        mapping->flags = has_other_device_libraries() ? NEEDED : OPEN;
        return;
    } else if (is_pointer_of_an_item(items, host)) {
        mapping->is_pointer_cell = 1;
        mapping->flags = POINTER | NEEDED;
    } else {
        index = item_with_mapper(items);
        mapping->array = host;
        mapping->name = index < 0 ? 0 : name_number(items, index);
        mapping->flags = OPEN;
    }
    if (!(mapping->flags & PRIVATE))
        mapping->on_host = (Range){mapping->on_device.device, host, host + bytes};
    mapping->flags |= is_on_stack(mapping->array) * ON_STACK;
    watch(mapping->array);
}

static void record_allocation(int device, const char *host, const char *memory, uint64_t bytes,
                              const void *code, int64_t end) {
    Mapping *mapping = memory && bytes ? malloc(sizeof(Mapping)) : 0;
    if (!mapping)
        return;
    uint32_t site = site_of_operation(code);
    *mapping = (Mapping){{device, memory, memory + bytes}, .number = new_mapping()};
    identify(mapping, host, bytes, site);
    Event event = event_about(mapping, ALLOCATE);
    event.flags = mapping->flags;
    event.site = site;
    event.address = (uint64_t)host;
    event.bytes = bytes;
    set_times(&event, end);
    lock_stream();
    add_mapping(mapping);
    record(&event, 0, 0);
    unlock_stream();
}

/* This comes first, since another thread may be given the address at once. */
static void prepare_release(int device, const char *memory, const void *code) {
    uint32_t site = site_of_operation(code);
    lock_stream();
    Mapping *mapping = mapping_at(&by_device_address, device, memory);
    operation.event = mapping ? event_about(mapping, RELEASE) : (Event){0};
    operation.event.site = site;
    operation.event.bytes = mapping ? extent_of(mapping) : 0;
    if (mapping)
        remove_mapping(mapping);
    unlock_stream();
    free(mapping);
}

static void record_release(int64_t end) {
    set_times(&operation.event, end);
    if (operation.event.kind)
        record(&operation.event, 0, 0);
}

/* --- Copies --- */

/* The runtime attaches a pointer by sending it from a buffer of its own. */
static int is_attachment(const Mapping *mapping, const char *host, const char *memory,
                         uint64_t bytes, int index) {
    if (bytes != sizeof(void *) || index >= 0 || !present_items()->count)
        return 0;
    if (mapping && mapping->flags & PRIVATE)
        return mapping->has_been_sent;
    return mapping ? host != host_address(mapping, memory)
                   : item_of_type(present_items(), IS_POINTEE) >= 0;
}

static void note_copy(Mapping *mapping, const Event *event) {
    mapping->last_copier = directive ? directive->serial : 0;
    mapping->launches = 0;
    if (event->flags & POINTER) {
        mapping->holds_pointers = 1;
        return;
    }
    mapping->has_been_sent |= event->kind == SEND;
    mapping->is_moved_by_parts |=
        event->bytes < (uint64_t)(mapping->on_host.stop - mapping->on_host.start);
}

static void prepare_copy(int kind, int device, const char *host, const char *memory,
                         uint64_t bytes, const void *code) {
    const Items *items = present_items();
    int index = item_around(items, host, bytes);
    uint32_t site = site_of_operation(code), name = index < 0 ? 0 : name_number(items, index);
    Event *event = &operation.event;
    lock_stream();
    Mapping *mapping = mapping_at(&by_device_address, device, memory);
    *event = mapping ? event_about(mapping, kind) : (Event){.kind = kind, .device = device};
    event->site = site;
    event->name = name ? name : event->name;
    event->address = event->flags & PRIVATE ? event->array : (uint64_t)host;
    event->target = (uint64_t)memory;
    event->bytes = bytes;
    if (kind == SEND && is_attachment(mapping, host, memory, bytes, index))
        event->flags |= POINTER;
    int is_foreign = !mapping || !(mapping->on_host.start || mapping->flags & PRIVATE);
    uint64_t extent = mapping && extent_of(mapping) > bytes ? extent_of(mapping) : bytes;
    int is_readable =
        uses_host_memory[device % MOST_DEVICES] && mapping && !mapping->holds_pointers;
    if (mapping)
        note_copy(mapping, event);
    unlock_stream();

    if (directive && directive->is_between_devices) {
        /* The runtime may take it through a buffer of its own, which is no array of the host's. */
        event->flags |= NEEDED;
        operation.job = (Hashing){0};
        return;
    }
    if (is_foreign && !(event->flags & POINTER)) {
        const char *array = index < 0 ? host : array_of_item(items, index);
        event->array = (uint64_t)array;
        event->flags |= is_on_stack(array) * ON_STACK;
        watch(array);
    }
    event->shift = block_shift(extent);
    const char *data = kind == SEND ? host : is_readable ? memory : 0;
    operation.job = (Hashing){data, event->address, bytes, event->shift};
    if (!bytes || event->flags & POINTER || !can_hash())
        return;
    operation.job.hashes = operation.hashes;
    if (data)
        start_hashing(&operation.job);
}

static void record_copy_operation(int64_t end) {
    Event *event = &operation.event;
    Hashing *job = &operation.job;
    set_times(event, end);
    if (job->hashes && job->data) {
        record_hashed(event, job);
        return;
    }
    Event **arrivals =
        job->hashes && directive
            ? realloc(directive->arrivals, (directive->arrival_count + 1) * sizeof(Event *))
            : 0;
    Event *place = place_event(event, 0, arrivals ? block_count(job) * sizeof(uint64_t) : 0);
    if (arrivals)
        directive->arrivals = arrivals;
    if (arrivals && place)
        arrivals[directive->arrival_count++] = place;
}

static void hash_arrivals(void) {
    int64_t start = nanoseconds();
    for (int index = 0; index < directive->arrival_count; index++) {
        Event *event = directive->arrivals[index];
        Hashing job = {(char *)event->address, event->address, event->bytes, event->shift,
                       (uint64_t *)(event + 1)};
        start_hashing(&job);
        finish_hashing(&job);
        STORE(event->flags, event->flags | flags_of_hashed(&job));
    }
    free(directive->arrivals);
    count_as_own(start);
}

static void record_copy_between_devices(int source_device, const char *source, int device,
                                        const char *memory) {
    lock_stream();
    touch(mapping_at(&by_device_address, source_device, source), 0);
    touch(mapping_at(&by_device_address, device, memory), 0);
    unlock_stream();
}
