/* Which mappings a kernel can reach, and samples of their arrays on the host. A sample that differs
   from what was last copied shows that the kernel is given stale data. */

/* Samples may read this many bytes at first, and one more for each NANOSECONDS_PER_BYTE. */
enum { FIRST_ALLOWANCE = 16 << 20, NANOSECONDS_PER_BYTE = 200, SAMPLE_COST = 16 << 10 };

static int64_t allowance(int64_t spent) {
    static int64_t since, total;
    since = since ? since : nanoseconds();
    total += spent;
    return FIRST_ALLOWANCE + (nanoseconds() - since) / NANOSECONDS_PER_BYTE - total;
}

/* Through the kernel, since the program may have unmapped the array. */
static int hash_safely(Hashing *job) {
    enum { BATCH = 128 << 10 };
    uint64_t batch = (uint64_t)1 << job->shift > BATCH ? (uint64_t)1 << job->shift : BATCH;
    char *buffer = malloc(batch < job->bytes ? batch : job->bytes);
    Hashing part = {buffer, job->address, 0, job->shift, job->hashes};
    int saved = errno, is_read = buffer != 0;
    for (uint64_t end = job->address + job->bytes; is_read && part.address < end;) {
        uint64_t stop = (part.address & -batch) + batch;
        part.bytes = (stop < end ? stop : end) - part.address;
        struct iovec to = {buffer, part.bytes}, from = {(void *)part.address, part.bytes};
        is_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)part.bytes;
        if (is_read)
            finish_hashing(&part);
        part.hashes += block_count(&part);
        part.address += part.bytes;
    }
    free(buffer);
    errno = saved;
    return is_read;
}

/* Each launch is sampled while that is cheap; then the 1st, 2nd, 4th and so on after a copy. Of an
   array that the allowance does not cover, one block is. */
static void sample(Mapping *mapping, int flags) {
    uint64_t launch = ++mapping->launches, hashes[MOST_BLOCKS];
    Hashing job = {0, (uint64_t)mapping->on_host.start,
                   mapping->on_host.stop - mapping->on_host.start,
                   block_shift(extent_of(mapping)), hashes};
    int64_t left = allowance(0), size = (int64_t)1 << job.shift;
    if (launch & (launch - 1) && left - (int64_t)job.bytes < FIRST_ALLOWANCE / 2)
        return;
    if ((int64_t)job.bytes > left / 2 && block_count(&job) > 2) {
        uint64_t block = 1 + launch * 37 % (block_count(&job) - 2);
        job.address = (job.address & -size) + block * size;
        job.bytes = size;
    }
    if ((int64_t)job.bytes > left || !can_hash() || !hash_safely(&job))
        return;
    allowance(job.bytes + SAMPLE_COST);
    Event event = event_about(mapping, SAMPLE);
    event.flags = HASHED | flags;
    event.shift = job.shift;
    event.address = job.address;
    event.bytes = job.bytes;
    record(&event, hashes, block_count(&job) * sizeof(uint64_t));
}

static void examine_argument(Mapping *mapping, int64_t type) {
    int direction = type & IS_IMPLICIT ? 0 : type & (IS_TO | IS_FROM);
    if (mapping->last_copier == directive->serial || direction == IS_FROM)
        return;
    if (mapping->has_been_sent) {
        /* Beside a `nowait` kernel, the host may rightly be preparing the next values. */
        if (!mapping->is_moved_by_parts && !mapping->holds_pointers && !directive->is_nowait)
            sample(mapping, direction & IS_TO ? WANTED : 0);
    } else if (direction == IS_TO && !mapping->has_been_taken) {
        Event event = event_about(mapping, SAMPLE);
        event.flags = INPUT;
        event.bytes = extent_of(mapping);
        record(&event, 0, 0);
    }
}

/* Notes the items that kernels or other libraries may reach without naming them: what is attached
   to a pointer in mapped data, and what `use_device_ptr` hands out. */
static void note_escapes(void) {
    const Items *items = &directive->items;
    lock_stream();
    for (int index = 0; index < items->count; index++) {
        int64_t type = items->types[index];
        if (!(type & (IS_POINTEE | IS_RETURN)))
            continue;
        Mapping *holder = mapping_at(&by_host_address, directive->device, items->bases[index]);
        int flags = type & IS_RETURN ? NEEDED : holder && holder->is_pointer_cell ? 0 : OPEN;
        if (flags)
            touch(mapping_at(&by_host_address, directive->device, items->starts[index]), flags);
    }
    unlock_stream();
}

/* The event is written before the kernel starts, in case it crashes. Returns its place. */
static Event *record_launch(void) {
    const Items *items = present_items();
    uint32_t taken[items->count + 1], count = 0;
    Event event = {.kind = LAUNCH};
    if (directive) {
        event.device = directive->device;
        event.site = directive->site;
        note_escapes();
    }
    lock_stream();
    for (int index = 0; index < items->count; index++) {
        int64_t type = items->types[index];
        Mapping *mapping = type & IS_PARAMETER && !(type & (IS_LITERAL | IS_PRIVATE))
                               ? mapping_at(&by_host_address, event.device, items->starts[index])
                               : 0;
        if (!mapping)
            continue;
        examine_argument(mapping, type);
        mapping->has_been_taken = 1;
        taken[count++] = mapping->number;
    }
    event.start = nanoseconds();
    Event *place = place_event(&event, taken, count * sizeof *taken);
    unlock_stream();
    return place;
}
