/* What the host's code announces: its accesses, and where blocks begin and end. */

static Blocks kept;
static __thread Blocks scoped;

static void forget_mappings(Block *block);

static void remove_block(Block *block) {
    tdelete(block, &by_address, by_range);
    if (block->guard)
        drop(&scoped, block);
    if (block->is_kept)
        drop(&kept, block);
    forget_mappings(block);
    leave_heap(block);
    vacate(block);
    free(block);
}

/* It replaces any block that it overlaps, whose end must have gone unseen. */
static Block *new_block(const volatile void *start, ol_index bytes, const char *name) {
    for (Block *old; (old = block_in(start, bytes));)
        remove_block(old);
    Block *block = needed(calloc(1, sizeof *block));
    block->start = (char *)start, block->size = bytes, block->name = name;
    add_block(block);
    return block;
}

static void fetch_and_remove(Block *block) {
    use(block, WHOLE(block), OL_HOST, OL_READ);
    remove_block(block);
}

/* A block that holds these bytes. One that holds only some grows. */
static Block *block_around(const volatile void *address, ol_index bytes, const char *name) {
    char *start = (char *)address, *stop = start + bytes;
    Block *block = block_in(start, bytes);
    if (block && !block->name)
        block->name = name;
    if (block && (!block->is_declared || (block->start <= start && stop <= block->start + block->size)))
        return block;
    for (; block; block = block_in(start, stop - start)) {
        start = block->start < start ? block->start : start;
        stop = block->start + block->size > stop ? block->start + block->size : stop;
        fetch_and_remove(block);
    }
    block = new_block(start, stop - start, name);
    block->is_declared = block->may_be_constant = 1;
    for (ol_index index = 0; index < members.count; index++) { /* Some may point to it. */
        Block *member = members.items[index];
        member->unscanned[0] = 0, member->unscanned[1] = member->size;
        if (!member->is_unsent)
            push(&unsent, member);
        member->is_unsent = 1;
    }
    return block;
}

char offloom_declare(const volatile void *start, unsigned long bytes, int flags, const char *name,
                     void *guard) {
    LOCK;
    Block *old = block_in(start, 1);
    if (!bytes || (!guard && old && old->start == start))
        return 1;
    Block *block = new_block(start, bytes, name);
    block->is_scalar = !!(flags & offloom_scalar);
    block->may_be_constant = !!(flags & offloom_constant);
    if ((block->guard = guard))
        push(&scoped, block);
    return 1;
}

void offloom_end_scope(void *guard) {
    LOCK;
    if (scoped.count && scoped.items[scoped.count - 1]->guard == guard)
        remove_block(scoped.items[scoped.count - 1]);
}

void offloom_declare_extent(const volatile void *start, long bytes, const char *name) {
    LOCK;
    if (bytes > 0)
        block_around(start, bytes, name);
}

void offloom_register(const void *start, size_t bytes) {
    offloom_declare_extent(start, bytes, 0);
}

void offloom_unregister(const void *address) {
    LOCK;
    Block *block = block_in(address, 1);
    if (block && block->is_declared)
        fetch_and_remove(block);
}

void *offloom_translate(const void *address) {
    LOCK;
    return block_near(address) ? (void *)address : 0;
}

/* --- Accesses --- */

static int needs_nothing(const Block *block, int mode) {
    return (!block->stale[OL_HOST].count && !(mode & OL_WRITE)) ||
           (bytes_in(block->stale + OL_DEVICE) == block->size && 
            (!block->member || block->unscanned[1] - block->unscanned[0] == block->size));
}

/* The first few elements move alone. A host that wants more is likely to want all.
   Returns whether all of the block is ready. */
static int prepare(Block *block, ol_index start, ol_index bytes, int mode) {
    enum { FEW_FETCHES = 4, FEW_ACCESSES = 256 };
    static unsigned long missed_in;
    static ol_index missed_members;
    if (!block->place || block->is_scalar)
        return 1;
    settle(block);
    if (block->missed_in != offloom_epoch)
        block->missed_in = offloom_epoch, block->misses = 0;
    if (missed_in != offloom_epoch)
        missed_in = offloom_epoch, missed_members = 0;
    ol_index stop = least(start + bytes, block->size);
    int is_stale = !is_uniform(block->stale + OL_HOST, start, bytes ? stop : block->size, 0);
    if (is_stale && block->member && ++missed_members == 2 * FEW_FETCHES) {
        Blocks all = {needed(malloc(members.count * sizeof block)), members.count};
        memcpy(all.items, members.items, members.count * sizeof block);
        move_all(&all, OL_HOST, 0);
        free(all.items);
    }
    block->misses += is_stale ? FEW_ACCESSES / FEW_FETCHES : 1;
    int is_whole = !bytes || block->misses > FEW_ACCESSES;
    use(block, is_whole ? WHOLE(block) : RANGE(start, stop), OL_HOST, OL_READ | (mode & OL_WRITE));
    return is_whole || needs_nothing(block, mode);
}

void offloom_prepare(offloom_seen *seen, const volatile void *given, unsigned long bytes, int mode,
                     const char *place) {
    LOCK;
    char *address = (char *)given;
    Block *block = bytes ? block_in(address, bytes) : block_near(address);
    site = place;
    if (!block) {
        char *page = (char *)((size_t)address / SMALL * SMALL);
        int is_clear = !block_in(page - 1, SMALL + REACH + 1);
        *seen = (offloom_seen){offloom_epoch, (size_t)(is_clear ? page : address), is_clear ? SMALL : 1};
        seen->size *= !(mode & offloom_keep);
        return;
    }
    if (mode & offloom_keep && !block->is_kept)
        push(&kept, block), block->is_kept = 1;
    int is_ready = prepare(block, bytes ? greatest(address - block->start, 0) : 0, bytes, mode);
    /* This may be the end of the block before, with negative indices to come. */
    Block *before = !bytes && address == block->start ? block_in(address - 1, 1) : 0;
    if (before && mode & offloom_backwards)
        prepare(before, 0, 0, mode);
    if (!(mode & (offloom_keep | offloom_backwards)) && is_ready)
        *seen = (offloom_seen){offloom_epoch, (size_t)block->start, block->size};
}

static void touch_each(const Blocks *list, const char *place) {
    LOCK;
    site = place;
    for (ol_index index = 0; index < list->count; index++)
        prepare(list->items[index], 0, 0, OL_WRITE);
}

void offloom_touch_all(const char *place) {
    static unsigned long done_in;
    LOCK;
    if (done_in != offloom_epoch)
        touch_each(&residents, place);
    done_in = offloom_epoch;
}

void offloom_touch_kept(const char *place) {
    touch_each(&kept, place);
}
