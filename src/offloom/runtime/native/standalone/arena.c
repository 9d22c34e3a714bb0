/* The device's memory is one allocation, since OpenCL 1.2 has no pointers from one buffer to
   another. It starts with the kernels' status words, and then the directory of `heap.c`. */

enum { STATUS_WORDS = 16, HEAD_BYTES = 256, ALIGNMENT = 16, WIDE_ALIGNMENT = 256, SMALL = 4096 };

static void *arena;
static ol_index arena_bytes;
static Set vacant;

static ol_index round_up(ol_index value, ol_index unit) {
    return (value + unit - 1) / unit * unit;
}

static void copy(int side, void *host, ol_index place, ol_index bytes) {
    start_copy(side, host, arena, place, run(0, bytes));
    finish();
}

/* By half, or else by just what is needed. */
static void grow(ol_index more) {
    enum { FIRST_BYTES = 1 << 20 };
    void *larger;
    ol_index least_bytes = round_up(arena_bytes + more + HEAD_BYTES, WIDE_ALIGNMENT);
    ol_index bytes = round_up(least_bytes + least_bytes / 2, FIRST_BYTES);
    if (device.backend->allocate(&device, bytes, 0, 0, &larger))
        must(device.backend->allocate(&device, bytes = least_bytes, 0, 0, &larger), "allocating");
    if (arena) {
        ol_index used = arena_bytes;
        if (vacant.count && end_of(vacant.combs + vacant.count - 1) == used)
            used = last_tooth(vacant.combs + vacant.count - 1);
        Box box = {ON_DEVICE, used, {1, 1}, {larger}, {arena}};
        must(device.backend->copy(&device, &box), "allocating");
        finish();
        device.backend->free(&device, arena);
    } else {
        must(device.backend->zero(&device, larger, HEAD_BYTES), "allocating");
    }
    apply(&vacant, UNION, RANGE(greatest(arena_bytes, HEAD_BYTES), bytes));
    arena = larger;
    arena_bytes = bytes;
}

/* A block lies on the device as it does on the host, relative to ALIGNMENT. */
static Comb room_of(const Block *block) {
    ol_index start = block->place - block->place % ALIGNMENT;
    return run(start, round_up(block->place + block->size, ALIGNMENT));
}

static void find_place(Block *block) {
    ol_index skew = (size_t)block->start % ALIGNMENT, bytes = round_up(skew + block->size, ALIGNMENT);
    ol_index unit = block->size < SMALL ? ALIGNMENT : WIDE_ALIGNMENT;
    for (;; grow(bytes + unit))
        for (const Comb *comb = vacant.combs; comb < vacant.combs + vacant.count; comb++) {
            ol_index start = round_up(comb->start, unit);
            if (start + bytes > comb->start + comb->width)
                continue;
            block->place = start + skew;
            apply(&vacant, DIFFERENCE, RANGE(start, start + bytes));
            return;
        }
}

static void make_resident(Block *block) {
    if (block->place)
        return;
    if (!arena) {
        open_device();
        grow(block->size);
    }
    ol_index start = recorder ? nanoseconds() : 0;
    find_place(block);
    set_to(block->stale + OL_DEVICE, run(0, block->size));
    if (!block->is_scratch)
        push(&residents, block);
    offloom_epoch++;
    record_event(block, ALLOCATE, start);
}

static void vacate(Block *block) {
    if (block->place) {
        Comb room = room_of(block);
        apply(&vacant, UNION, RANGE(room.start, end_of(&room)));
        if (!block->is_scratch)
            drop(&residents, block);
        record_event(block, RELEASE, recorder ? nanoseconds() : 0);
        if (recorder && !block->is_scratch)
            recorder->forget((uint64_t)block->start);
    }
    free(block->stale[0].combs);
    free(block->stale[1].combs);
    free(block->mapped.combs);
}
