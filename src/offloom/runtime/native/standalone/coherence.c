/* Moving what is stale on the side that is about to use it. */

static ol_index heap_epoch; /* how many kernels have written through pointers that they read */
static Blocks unsent;       /* of the heap's members, those that the host may have changed */
static int may_have_failed;

static void check_kernels(void);

static void settle(Block *block) {
    if (block->member && block->heap_epoch != heap_epoch)
        set_to(block->stale + OL_HOST, run(0, block->size));
    block->heap_epoch = heap_epoch;
}

static void store_changes(Block *block, ol_index offset, const char *values, ol_index bytes) {
    for (ol_index done = 0; done < bytes; done += SMALL)
        if (memcmp(block->start + offset + done, values + done, least(SMALL, bytes - done)))
            memcpy(block->start + offset + done, values + done, least(SMALL, bytes - done));
}

static void record_copy(Block *block, int side, const Set *set, ol_index start, int is_whole) {
    if (!recorder || block->is_scratch)
        return;
    Comb hull = hull_of(set);
    Event event = event_about(block, side ? SEND : FETCH, start);
    event.address += hull.start;
    event.target = block->place + hull.start;
    event.bytes = bytes_in(set);
    int is_run = is_whole && event.bytes == (uint64_t)hull.width;
    recorder->record_copy(&event, is_run ? (char *)event.address : 0, hull.width, 1, 0, block->size);
}

static void move(Block *block, const Set *set, int side) {
    if (!set->count)
        return;
    check_kernels();
    ol_index start = nanoseconds();
    int is_staged = side == OL_HOST && block->may_be_constant;
    char *host = is_staged ? needed(malloc(block->size)) : block->start;
    for (ol_index index = 0; index < set->count; index++)
        start_copy(side, host, arena, block->place, set->combs[index]);
    finish();
    for (const Comb *comb = set->combs; is_staged && comb < set->combs + set->count; comb++)
        for (ol_index at = comb->start, row = 0; row < comb->count; row++, at += comb->pitch)
            store_changes(block, at, host + at, comb->width);
    if (is_staged)
        free(host);
    apply(block->stale + OL_HOST, DIFFERENCE, set);
    apply(block->stale + OL_DEVICE, DIFFERENCE, set);
    record_copy(block, side, set, start, 1);
}

static void note_change(Block *block, const Set *set, int side) {
    apply(block->stale + side, DIFFERENCE, set);
    apply(block->stale + !side, UNION, set);
    if (side == OL_DEVICE || !block->member || !set->count)
        return;
    Comb hull = hull_of(set);
    block->unscanned[0] = least(block->unscanned[0], hull.start);
    block->unscanned[1] = greatest(block->unscanned[1], end_of(&hull));
    if (!block->is_unsent)
        push(&unsent, block);
    block->is_unsent = 1;
}

static void use(Block *block, const Set *set, int side, int mode) {
    if (side == OL_DEVICE)
        make_resident(block);
    if (!block->place || !set->count)
        return;
    settle(block);
    if (mode & OL_READ && block->stale[side].count) {
        Set wanted = {0};
        intersect(&wanted, block->stale + side, set);
        if (wanted.count)
            apply(&wanted, DIFFERENCE, &block->mapped);
        move(block, &wanted, side);
        free(wanted.combs);
    }
    if (mode & OL_WRITE)
        note_change(block, set, side);
}

/* Makes one side equal to the other, whichever has changed. */
static void overwrite(Block *block, const Set *set, int side) {
    Set either = {0}, wanted = {0};
    settle(block);
    combine(&either, block->stale, UNION, block->stale + 1, 0);
    if (either.count && set->count)
        intersect(&wanted, &either, set);
    move(block, block->is_scalar ? set : &wanted, side);
    free(either.combs);
    free(wanted.combs);
}

/* --- Many small blocks, such as the rows of a matrix or the nodes of a tree --- */

static int by_place(const void *first, const void *second) {
    ol_index one = (*(Block **)first)->place, other = (*(Block **)second)->place;
    return (one > other) - (one < other);
}

static int can_join(Block *block, int side) {
    enum { LARGEST_JOINED = 64 << 10 };
    settle(block);
    return block->size <= LARGEST_JOINED && !block->mapped.count &&
           bytes_in(block->stale + side) == block->size;
}

/* Those that are neighbours in the arena go in one copy. Larger ones go only `with_large`. */
static void move_all(Blocks *list, int side, int with_large) {
    enum { LONGEST_RUN = 16 << 20 };
    Block **blocks = list->items;
    qsort(blocks, list->count, sizeof *blocks, by_place);
    for (ol_index first = 0, stop; first < list->count; first = stop) {
        Comb span = room_of(blocks[first]);
        int joins = can_join(blocks[first], side);
        for (stop = first + 1; joins && stop < list->count && span.width < LONGEST_RUN; stop++) {
            Comb next = room_of(blocks[stop]);
            int is_next = next.start == end_of(&span) ||
                          is_uniform(&vacant, end_of(&span), next.start, 1);
            if (!is_next || next.start - end_of(&span) > SMALL || !can_join(blocks[stop], side))
                break;
            span.width = end_of(&next) - span.start;
        }
        if (stop == first + 1) {
            if (joins || with_large)
                use(blocks[first], WHOLE(blocks[first]), side, OL_READ);
            continue;
        }
        check_kernels();
        ol_index start = nanoseconds();
        char *staged = needed(calloc(span.width, 1));
        if (side == OL_HOST)
            copy(side, staged, span.start, span.width);
        for (Block **own = blocks + first; own < blocks + stop; own++) {
            char *values = staged + (*own)->place - span.start;
            if (side == OL_HOST)
                store_changes(*own, 0, values, (*own)->size);
            else
                memcpy(values, (*own)->start, (*own)->size);
            (*own)->stale[side].count = 0;
        }
        if (side == OL_DEVICE)
            copy(side, staged, span.start, span.width);
        free(staged);
        record_copy(blocks[first], side, RANGE(0, span.width), start, 0);
    }
}
