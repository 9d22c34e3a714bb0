/* Running a region: its arguments, and the services of `offloom.h`. The lock is held throughout. */

enum { LOG_WORDS = 1 << 20 };

static struct {
    const char *site;
    int is_target, is_declined, is_deep, writes_heap, has_launched;
    Blocks written, scalars, temporaries, scratch;
} region;
static pthread_t main_thread;
static Block heap_buffer, places_buffer, log_block = {.size = 8 * LOG_WORDS, .is_scratch = 1};
static ol_index nothing[2];

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    for (ol_index index = 0; index < residents.count; index++)
        prepare(residents.items[index], 0, 0, OL_READ);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

/* A driver that has been started does not work in a child, whose regions then run on the host. */
static void in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    is_disabled |= arena != 0;
    main_thread = pthread_self();
    for (ol_index index = 0; index < residents.count; index++)
        residents.items[index]->is_scalar = 1;
}

__attribute__((constructor(101))) static void start_runtime(void) {
    const char *choice = getenv("OMP_TARGET_OFFLOAD");
    is_disabled = offloom_program.is_cpu || (choice && !strcasecmp(choice, "disabled"));
    recorder = getenv("OFFLOOM_PROFILE_FOLDER") ? dlsym(RTLD_DEFAULT, "offloom_recorder") : 0;
    main_thread = pthread_self();
    site = "";
    pthread_atfork(before_fork, after_fork, in_child);
}

int offloom_begin(const char *place, int is_target) {
    if ((is_disabled && !offloom_program.is_cpu) || is_nested() || !pthread_equal(pthread_self(), main_thread))
        return 0;
    pthread_mutex_lock(&lock);
    site = region.site = place;
    region.is_target = is_target;
    region.is_declined = region.is_deep = region.writes_heap = region.has_launched = 0;
    return 1;
}

static void use_in_region(Block *block, const Set *set, int side, int mode) {
    if (side == OL_HOST && block->mapped.count)
        is_lending = 1, lend(block, set);
    if (mode & OL_WRITE)
        save_hidden(block);
    use(block, set, side, mode);
}

/* --- Arguments --- */

void *offloom_pointer_at(char *address) {
    Block *block = block_in(address, 1);
    if (!block || address + sizeof address > block->start + block->size)
        return 0;
    ol_index start = address - block->start;
    if (offloom_program.stores_pointers)
        (region.is_target ? use_in_region : use)(block, RANGE(start, start + 8), OL_HOST, OL_READ);
    return *(void **)address;
}

offloom_root offloom_find(char *address, ol_index bytes, int flags, const char *name) {
    Block *block = bytes ? block_in(address, bytes) : block_near(address);
    if (bytes && (!block || block->start > address || address + bytes > block->start + block->size)) {
        if (block && block->is_declared) { /* A clause has named a part of the variable. */
            region.is_declined = 1;
            return (offloom_root){address};
        }
        push(&region.temporaries, block = new_block(address, bytes, name));
        block->may_be_constant = 1;
    }
    if (!block)
        return (offloom_root){address};
    block->name = block->name ? block->name : name;
    region.is_declined |= block->mapped.count && !region.is_target;
    if (block->is_scalar) {
        push(&region.scalars, block);
        if (block->place)
            settle(block), note_change(block, WHOLE(block), OL_HOST);
    }
    if (flags & OFFLOOM_WRITTEN)
        push(&region.written, block);
    if (flags & OFFLOOM_DEEP)
        join(block);
    return (offloom_root){address, (ol_buffer *)block};
}

static void fill(ol_value *slots, Block *block, void *data, ol_index extent) {
    slots[0].p = block, slots[1].p = data, slots[2].i = extent, slots[3].i = 1;
}

ol_index offloom_window(ol_value *slots, offloom_root root, ol_index bytes) {
    Block *block = (Block *)root.block;
    if (!block || (size_t)root.address % bytes) {
        region.is_declined |= block || offloom_program.is_cpu;
        fill(slots, 0, nothing, 0);
        return 0;
    }
    char *first = (char *)round_up((size_t)block->start, bytes);
    fill(slots, offloom_program.is_cpu ? 0 : block, first, greatest(block->start + block->size - first, 0) / bytes);
    return (root.address - first) / bytes;
}

static void go_deep(void) {
    if (!region.is_deep)
        complete_heap();
    region.is_deep = 1;
    region.is_declined |= with_mappings.count && !region.is_target;
}

/* On the host it is all of memory, and a block's place is its address. */
void offloom_heap(ol_value *slots, ol_index bytes, int flags) {
    go_deep();
    region.writes_heap |= flags & OFFLOOM_WRITTEN;
    fill(slots, &heap_buffer, 0, ((ol_index)1 << 47) / bytes);
}

void offloom_table(ol_value *slots, int is_of_places) {
    go_deep();
    fill(slots, is_of_places ? &places_buffer : &table, table.start, 4 * entries);
}

void offloom_log(ol_value *slots) {
    if (!log_block.start) {
        log_block.start = needed(calloc(log_block.size, 1));
        make_resident(&log_block);
        set_to(log_block.stale + OL_DEVICE, run(0, 8));
    }
    fill(slots, &log_block, log_block.start, LOG_WORDS);
}

void offloom_keep_fixed(const char *address) {
    Block *block = block_in(address, 1);
    for (ol_index index = 0; block && index < region.written.count; index++)
        region.is_declined |= region.written.items[index] == block;
    region.is_declined |= block && block->member && region.writes_heap;
}

/* --- Output and failures --- */

void offloom_drain(void) {
    ol_value *words = (ol_value *)log_block.start;
    if (!words)
        return;
    use(&log_block, RANGE(0, 8), OL_HOST, OL_READ);
    ol_index used = words[0].i;
    use(&log_block, RANGE(0, 8 + 8 * used), OL_HOST, OL_READ);
    for (ol_index at = 1; at <= used; at += 2 + words[at + 1].i)
        offloom_outcome(words[at].i, words + at + 2);
    words[0].i = log_block.stale[OL_HOST].count = 0;
    set_to(log_block.stale + OL_DEVICE, run(0, 8));
}

static void check_kernels(void) {
    ol_value status[STATUS_WORDS];
    if (!may_have_failed)
        return;
    may_have_failed = 0;
    copy(OL_HOST, status, 0, sizeof status);
    if (!status[0].i)
        return;
    offloom_drain();
    offloom_outcome(status[1].i, status + 2);
}

/* --- Services --- */

static ol_buffer *allocate_scratch(ol_context *context, ol_index bytes, int zeroed) {
    Block *block = bytes < 0 ? 0 : calloc(1, sizeof *block);
    if (!block || !(block->start = calloc(bytes + 1, 1)))
        return 0;
    block->size = bytes, block->is_scratch = block->misses = 1;
    push(&region.scratch, block);
    return (ol_buffer *)block;
}

/* A scratch block has no misses, and counts its references there. */
static void retain_scratch(ol_context *context, ol_buffer *buffer) {
    if (buffer && ((Block *)buffer)->is_scratch)
        ((Block *)buffer)->misses++;
}

static void release_scratch(ol_context *context, ol_buffer *buffer) {
    Block *block = (Block *)buffer;
    if (!block || !block->is_scratch || --block->misses)
        return;
    drop(&region.scratch, block);
    vacate(block);
    free(block->start);
    free(block);
}

static int serve_call(ol_context *context, int outcome) {
    check_kernels();
    offloom_outcome(outcome, context->out);
    return 0;
}

static int serve_fresh(ol_context *context, ol_buffer *buffer, ol_index bytes, int contents) {
    Block *block = (Block *)buffer;
    block->size = bytes;
    make_resident(block);
    block->stale[OL_DEVICE].count = 0;
    return 0;
}

static int serve_use(ol_context *context, ol_buffer *buffer, const void *data, ol_index bytes,
                     int ndim, const ol_axis *axes, int side, int mode) {
    static Set set, scratch;
    Block *block = (Block *)buffer;
    Section section;
    if (block == &heap_buffer) {
        if (side == OL_HOST)
            is_lending = 1, lend_all();
        if (mode & OL_WRITE)
            save_hidden(0);
        use_heap(side, mode);
    } else if (block && block != &table && block != &places_buffer) {
        section_from_axes(&section, (char *)data - block->start, bytes, ndim, axes);
        set_from_section(&set, &section, &scratch);
        use_in_region(block, &set, side, mode);
    }
    return 0;
}

static ol_index place_of(const ol_argument *argument) {
    Block *block = (Block *)argument->buffer;
    if (!block || block == &heap_buffer)
        return 0;
    if (block == &places_buffer)
        return table.place + __builtin_offsetof(Entry, place);
    make_resident(block);
    return block->place + ((char *)argument->value.p - block->start);
}

static int serve_enqueue(ol_context *context, const ol_grid *grid, int count,
                         const ol_argument *arguments) {
    static Block opener = {.size = 1, .is_scratch = 1};
    Side places[count + 1];
    make_resident(&opener);
    for (int index = 0; index < count; index++)
        places[index].offset = arguments[index].is_array ? place_of(arguments + index) : 0;
    for (int index = 0; index < count; index++)
        places[index].memory = arena; /* It may have moved meanwhile. */
    ol_index start = recorder ? nanoseconds() : 0;
    start_kernel(grid, arena, count, arguments, places);
    may_have_failed |= grid->may_fail;
    region.has_launched = 1;
    if (recorder && grid->groups > 0)
        finish(), record_event(0, LAUNCH, start);
    return 0;
}

static const ol_services services = {allocate_scratch, retain_scratch, release_scratch, 0, serve_poll,
                                     serve_call};
static const ol_device_services device_services = {serve_fresh, serve_use, serve_enqueue};

/* It returns when the device has finished, so that the program's timers are right. */
int offloom_run(offloom_version *first, offloom_version *second, const ol_value *in) {
    ol_value out[offloom_out_slots + 1];
    Context context = {{&services, &device_services, out, ENDLESS, 1}};
    if (offloom_program.is_cpu)
        context = host_context(out);
    int outcome = region.is_declined || !first ? OL_DECLINED : first(&context.visible, in);
    if (outcome == OL_DECLINED && second && !region.is_declined)
        outcome = second(&context.visible, in);
    if (region.has_launched && !may_have_failed)
        finish();
    check_kernels();
    if (outcome >= 0)
        offloom_outcome(outcome, out);
    for (ol_index index = 0; region.writes_heap && index < scalar_members.count; index++)
        push(&region.scalars, scalar_members.items[index]);
    while (region.scalars.count) {
        Block *block = region.scalars.items[--region.scalars.count];
        use(block, WHOLE(block), OL_HOST, OL_READ);
    }
    while (region.temporaries.count)
        fetch_and_remove(region.temporaries.items[--region.temporaries.count]);
    while (region.scratch.count)
        release_scratch(&context.visible, (ol_buffer *)region.scratch.items[0]);
    discard_all(&context);
    region.written.count = 0;
    offloom_epoch++;
    pthread_mutex_unlock(&lock);
    return outcome != OL_DECLINED;
}
