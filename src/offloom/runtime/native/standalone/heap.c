/* The heap is all the blocks that kernels may reach through pointers which they read from memory.

   A block joins when any aligned word of a member holds an address in it, and stays until it ends.
   A word that only looks like a pointer costs a copy, and changes nothing.

   The directory's words are where the table and the hints start, the shift of the hints' hash, and
   the table's length. The table is sorted, and has a block's address, size, place, and the lowest
   address that counts as pointing to it. Entry 0 is empty. A hint is the entry that probably starts
   at an address. */

typedef struct { ol_index start, size, place, reach; } Entry;

static Blocks members, scalar_members;
static Block table = {.is_scratch = 1};
static ol_index entries;
static int has_new_members = 1;

static void join(Block *block) {
    if (block->member)
        return;
    make_resident(block);
    push(&members, block);
    push(&unsent, block);
    if (block->is_scalar)
        push(&scalar_members, block);
    block->member = members.count;
    block->heap_epoch = heap_epoch;
    block->unscanned[0] = 0, block->unscanned[1] = block->size;
    block->is_unsent = has_new_members = 1;
}

static void leave_heap(Block *block) {
    if (!block->member)
        return;
    Block *last = members.items[block->member - 1] = members.items[--members.count];
    last->member = block->member;
    if (block->is_unsent)
        drop(&unsent, block);
    if (block->is_scalar)
        drop(&scalar_members, block);
    has_new_members = 1;
}

static void scan(Block *block) {
    char **word = (char **)round_up((size_t)block->start + block->unscanned[0] - 7, 8);
    word += (char *)word < block->start;
    char *stop = block->start + least(block->unscanned[1] + 7, block->size);
    for (; (char *)(word + 1) <= stop; word++) {
        Block *found = *word + REACH >= lowest && *word <= highest ? block_near(*word) : 0;
        if (found)
            join(found);
    }
    block->unscanned[0] = block->size, block->unscanned[1] = 0;
}

static int by_start(const void *first, const void *second) {
    ol_index one = ((Entry *)first)->start, other = ((Entry *)second)->start;
    return (one > other) - (one < other);
}

static void write_table(void) {
    int bits = 65 - __builtin_clzl(entries = members.count + 1);
    vacate(&table);
    free(table.start);
    table = (Block){.size = entries * sizeof(Entry) + (sizeof(ol_index) << bits), .is_scratch = 1};
    Entry *own = (Entry *)(table.start = needed(calloc(table.size, 1)));
    ol_index *hints = (ol_index *)(own + entries);
    for (ol_index index = 1; index < entries; index++) {
        Block *block = members.items[index - 1];
        own[index] = (Entry){(ol_index)block->start, block->size, block->place};
    }
    qsort(own, entries, sizeof *own, by_start);
    for (ol_index index = 1; index < entries; index++) {
        ol_index start = own[index].start, end = own[index - 1].start + own[index - 1].size;
        own[index].reach = least(start, greatest(start - REACH, end + 1));
        hints[(size_t)start * 0x9E3779B97F4A7C15 >> (64 - bits)] = index;
    }
    use(&table, WHOLE(&table), OL_DEVICE, OL_READ);
    ol_index directory[] = {table.place / 8, table.place / 8 + 4 * entries, 64 - bits, entries};
    copy(OL_DEVICE, directory, STATUS_WORDS * 8, sizeof directory);
    has_new_members = 0;
}

static void complete_heap(void) {
    for (ol_index index = 0; index < scalar_members.count; index++)
        note_change(scalar_members.items[index], WHOLE(scalar_members.items[index]), OL_HOST);
    for (ol_index index = 0; index < unsent.count; index++)
        scan(unsent.items[index]);
    if (has_new_members)
        write_table();
}

static void use_heap(int side, int mode) {
    if (side == OL_HOST) {
        for (ol_index index = 0; index < members.count; index++)
            use(members.items[index], WHOLE(members.items[index]), side, mode | OL_READ);
        return;
    }
    move_all(&unsent, side, 1);
    while (unsent.count)
        unsent.items[--unsent.count]->is_unsent = 0;
    heap_epoch += (mode & OL_WRITE) != 0;
}

/* As the kernels' `block_at`. */
ol_index offloom_block(long address) {
    const Entry *own = (Entry *)table.start;
    ol_index low = 0;
    for (ol_index high = entries; low + 1 < high;) {
        ol_index middle = (low + high) / 2;
        *(own[middle].reach <= address ? &low : &high) = middle;
    }
    return low;
}
