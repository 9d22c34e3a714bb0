/* Recording an event, with the clocks that tell the program's time from the runtime's. */

static uint32_t thread_count, mapping_count;
static int64_t idle_nanoseconds;
static __thread struct { uint32_t number; int depth; int64_t left_at; } thread;

static void enter(void) {
    if (!thread.depth++ && thread.left_at)
        ADD(idle_nanoseconds, nanoseconds() - thread.left_at);
}

static void leave(void) {
    if (!--thread.depth)
        thread.left_at = nanoseconds();
}

static uint32_t new_mapping(void) {
    return ADD(mapping_count, 1);
}

static Event *place_event(Event *event, const void *payload, uint32_t bytes) {
    if (!thread.number)
        thread.number = ADD(thread_count, 1);
    event->thread = thread.number;
    event->idle = LOAD(idle_nanoseconds);
    lock_stream();
    Event *place = append(event, payload, bytes);
    unlock_stream();
    return place;
}

static void record(Event *event, const void *payload, uint32_t bytes) {
    place_event(event, payload, bytes);
}

/* Takes the time since `start` off the program's account, and returns the present. */
static int64_t count_as_own(int64_t start) {
    int64_t now = nanoseconds();
    lock_stream();
    if (header)
        header->own_nanoseconds += now - start;
    unlock_stream();
    return now;
}

static void record_hashed(Event *event, Hashing *job) {
    finish_hashing(job);
    event->shift = job->shift;
    event->flags |= flags_of_hashed(job);
    record(event, job->hashes, block_count(job) * sizeof(uint64_t));
}

static void record_copy(Event *event, const char *data, uint64_t width, uint64_t rows,
                        uint64_t pitch, uint64_t extent) {
    int64_t start = nanoseconds();
    uint64_t hashes[MOST_BLOCKS];
    if (!data || !width || !can_hash()) {
        record(event, 0, 0);
    } else if (rows == 1) {
        Hashing job = {data, event->address, width, block_shift(extent), hashes};
        start_hashing(&job);
        record_hashed(event, &job);
    } else {
        /* One hash, off any grid. */
        uint64_t chain[2] = {pitch};
        for (uint64_t row = 0; row < rows; row++) {
            chain[1] = xxh3(data + row * pitch, width);
            chain[0] = xxh3(chain, sizeof chain);
        }
        event->flags |= HASHED;
        record(event, chain, sizeof *chain);
    }
    count_as_own(start);
}

EXPORTED void offloom_forget(uint64_t array) {
    record(&(Event){.kind = FORGET, .flags = FOR_GOOD, .array = array}, 0, 0);
}

EXPORTED const Recorder offloom_recorder = {
    enter, leave, count_as_own, new_mapping, record, record_copy, offloom_forget,
};
