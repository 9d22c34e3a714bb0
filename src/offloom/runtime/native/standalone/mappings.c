/* OpenMP's mappings. While a data directive has a section mapped, host and device have values of
   their own, and only directives copy them. A copy is left out where both sides are equal already.

   The clauses of a `target` region itself copy nothing, since the region gets what it uses. They
   only say which of its writes the host is not to see. */

typedef struct Mapping {
    ol_index start, stop, count;
    char *hosts; /* the host's own values, while the device's are lent to code on the host */
    struct Mapping *next;
} Mapping;

typedef struct Saved { Block *block; Comb range; char *values; struct Saved *next; } Saved;

static Blocks with_mappings;
static int is_disabled, open_targets;
static __thread struct {
    Set hidden, shown, always; /* by address */
    Saved *saved;
    Blocks declared;
} target;

static __thread int staying;

int omp_get_default_device(void), omp_get_level(void);

void offloom_stay(int change) {
    staying += change;
}

static int is_nested(void) {
    return staying || omp_get_level();
}

/* A construct on the host has announced its accesses beforehand, and goes on to make them. */
static void keep_announced(Block *block) {
    if (is_nested())
        prepare(block, 0, 0, OL_WRITE);
}

int offloom_is_device(long number) {
    return !is_disabled && (number < 0 ? omp_get_default_device() : number) == 0;
}

static Mapping **mapping_at(Block *block, ol_index start, ol_index stop) {
    Mapping **link = &block->mappings;
    while (*link && ((*link)->stop <= start || stop <= (*link)->start))
        link = &(*link)->next;
    return link;
}

static void forget_mappings(Block *block) {
    if (block->mappings)
        drop(&with_mappings, block);
    for (Mapping *next; block->mappings; block->mappings = next) {
        next = block->mappings->next;
        free(block->mappings->hosts);
        free(block->mappings);
    }
}

typedef struct { Block *block; ol_index start, stop; Mapping **link; } Item;

static Item item_in(Block *block, const volatile void *address, ol_index bytes) {
    if (!block || bytes <= 0)
        return (Item){0};
    ol_index start = (char *)address - block->start, stop = least(start + bytes, block->size);
    start = greatest(start, 0);
    return (Item){block, start, stop, mapping_at(block, start, stop)};
}

static void copy_item(Item item, int type) {
    Mapping *mapping = *item.link;
    ol_index start = greatest(item.start, mapping->start), stop = least(item.stop, mapping->stop);
    overwrite(item.block, RANGE(start, stop), type & offloom_to ? OL_DEVICE : OL_HOST);
    offloom_epoch++;
    keep_announced(item.block);
}

void offloom_enter(const volatile void *start, long bytes, int type, const char *name,
                   const char *place) {
    LOCK;
    site = place;
    int is_new = bytes > 0 && !block_in(start, bytes);
    Item item = item_in(bytes > 0 ? block_around(start, bytes, name) : 0, start, bytes);
    if (!item.block)
        return;
    item.block->is_temporary |= is_new;
    Mapping *mapping = *item.link;
    if (mapping) {
        if (type & offloom_always && type & offloom_to)
            copy_item(item, offloom_to);
        mapping->count++;
        return;
    }
    const Set *range = RANGE(item.start, item.stop);
    use(item.block, range, OL_HOST, OL_READ);
    use(item.block, range, OL_DEVICE, 0);
    if (!item.block->mappings)
        push(&with_mappings, item.block);
    *(*item.link = needed(malloc(sizeof *mapping))) = (Mapping){item.start, item.stop, 1};
    apply(&item.block->mapped, UNION, range);
    if (type & offloom_to)
        copy_item(item, offloom_to);
}

void offloom_update(const volatile void *start, long bytes, int type, const char *place) {
    LOCK;
    site = place;
    Item item = item_in(bytes > 0 ? block_in(start, bytes) : 0, start, bytes);
    for (; item.block && *item.link; item.link = &(*item.link)->next)
        if ((*item.link)->start < item.stop && item.start < (*item.link)->stop)
            copy_item(item, type);
}

/* What is to come back stays until the host wants it. Elsewhere the host's values count. */
void offloom_exit(const volatile void *start, long bytes, int type, const char *place) {
    LOCK;
    site = place;
    Item item = item_in(block_in(start, greatest(bytes, 1)), start, greatest(bytes, !!(type & offloom_delete)));
    Mapping *mapping = item.block ? *item.link : 0;
    if (!mapping)
        return;
    if (--mapping->count && !(type & offloom_delete)) {
        if (type & offloom_from && type & offloom_always)
            copy_item(item, offloom_from);
        return;
    }
    Block *block = item.block;
    Set differing = {0}, own = {0};
    settle(block);
    combine(&own, block->stale, UNION, block->stale + 1, 0);
    combine(&differing, &own, INTERSECTION, RANGE(mapping->start, mapping->stop), 0);
    if (type & offloom_from && block->is_scalar) {
        copy_item(item, offloom_from);
    } else {
        combine(&own, &differing, INTERSECTION, RANGE(item.start, type & offloom_from ? item.stop : 0), 0);
        note_change(block, &differing, OL_HOST);
        note_change(block, &own, OL_DEVICE);
    }
    free(differing.combs);
    free(own.combs);
    apply(&block->mapped, DIFFERENCE, RANGE(mapping->start, mapping->stop));
    *item.link = mapping->next;
    free(mapping);
    offloom_epoch++;
    keep_announced(block);
    if (!block->mappings)
        drop(&with_mappings, block);
    if (!block->mappings && block->is_temporary)
        fetch_and_remove(block);
}

/* --- Lending the device's values to the part of a `target` region that runs on the host --- */

static void lend(Block *block, const Set *set) {
    for (Mapping *own = block->mappings; own && set->count; own = own->next) {
        if (own->hosts || is_uniform(set, own->start, own->stop, 0))
            continue;
        own->hosts = needed(malloc(own->stop - own->start));
        memcpy(own->hosts, block->start + own->start, own->stop - own->start);
        overwrite(block, RANGE(own->start, own->stop), OL_HOST);
        apply(&block->mapped, DIFFERENCE, RANGE(own->start, own->stop));
        offloom_epoch++;
        keep_announced(block);
    }
}

static void lend_all(void) {
    for (ol_index index = 0; index < with_mappings.count; index++)
        lend(with_mappings.items[index], WHOLE(with_mappings.items[index]));
}

static int is_lending;

static void take_back(void) {
    for (ol_index index = 0; is_lending && index < with_mappings.count; index++) {
        Block *block = with_mappings.items[index];
        for (Mapping *own = block->mappings; own; own = own->next) {
            const Set *range = RANGE(own->start, own->stop);
            if (!own->hosts)
                continue;
            if (block->is_scalar)
                overwrite(block, range, OL_DEVICE);
            use(block, range, OL_DEVICE, OL_READ | OL_WRITE);
            store_changes(block, own->start, own->hosts, own->stop - own->start);
            apply(&block->mapped, UNION, range);
            free(own->hosts);
            own->hosts = 0;
        }
        keep_announced(block);
    }
    is_lending = 0;
}

/* --- The clauses of a region --- */

/* Comes before a region writes the block, or any block if that is null. */
static void save_hidden(Block *only) {
    if (!target.hidden.count)
        return;
    apply(&target.hidden, DIFFERENCE, &target.shown);
    for (ol_index at = 0, index; (index = find(&target.hidden, at)) < target.hidden.count;) {
        Pattern next = flattened(pattern_at(&target.hidden, index, at), at);
        ol_index start = at;
        Block *block = next.width ? block_in((char *)start, 1) : 0;
        at = block ? least(next.until, (ol_index)block->start + block->size) : next.until;
        if (!block || (only && block != only))
            continue;
        Saved *saved = needed(malloc(sizeof *saved));
        Comb range = run(start - (ol_index)block->start, at - (ol_index)block->start);
        use(block, RANGE(range.start, end_of(&range)), OL_HOST, OL_READ);
        char *values = memcpy(needed(malloc(range.width)), (char *)start, range.width);
        *saved = (Saved){block, range, values, target.saved};
        target.saved = saved;
        apply(&target.hidden, DIFFERENCE, RANGE(start, at));
    }
}

void offloom_begin_target(void) {
    LOCK;
    open_targets++;
}

void offloom_target_item(const volatile void *start, long bytes, int type, const char *name,
                         const char *place) {
    LOCK;
    site = place;
    int is_new = bytes > 0 && !block_in(start, bytes);
    Item item = item_in(bytes > 0 ? block_around(start, bytes, name) : 0, start, bytes);
    if (!item.block)
        return;
    const Set *range = RANGE((ol_index)start, (ol_index)start + bytes);
    if (is_new)
        push(&target.declared, item.block);
    if (!*item.link)
        apply(type & offloom_from ? &target.shown : &target.hidden, UNION, range);
    else if (type & offloom_always && type & offloom_to)
        copy_item(item, offloom_to);
    if (*item.link && type & offloom_always && type & offloom_from)
        apply(&target.always, UNION, range);
}

void offloom_target_on_host(const char *place) {
    LOCK;
    site = place;
    is_lending = 1;
    lend_all();
    save_hidden(0);
}

void offloom_end_target(const char *place) {
    LOCK;
    site = place;
    if (!--open_targets)
        take_back();
    for (Saved *saved; (saved = target.saved); free(saved->values), free(saved)) {
        settle(saved->block);
        store_changes(saved->block, saved->range.start, saved->values, saved->range.width);
        if (saved->block->place)
            note_change(saved->block, RANGE(saved->range.start, end_of(&saved->range)), OL_HOST);
        target.saved = saved->next;
    }
    for (const Comb *comb = target.always.combs; comb < target.always.combs + target.always.count; comb++)
        for (ol_index row = 0; row < comb->count; row++)
            offloom_update((char *)comb->start + row * comb->pitch, comb->width, offloom_from, place);
    while (target.declared.count)
        fetch_and_remove(target.declared.items[--target.declared.count]);
    target.hidden.count = target.shown.count = target.always.count = 0;
    offloom_epoch++;
}

/* --- OpenMP's routines, in place of those of a library that knows of no device --- */

int omp_get_num_devices(void) {
    return !is_disabled;
}

int omp_get_initial_device(void) {
    return !is_disabled;
}

int omp_get_device_num(void) {
    return !is_disabled;
}

int omp_target_is_present(const void *address, int number) {
    LOCK;
    Item item = item_in(block_in(address, 1), address, 1);
    return !offloom_is_device(number) || (item.block && *item.link);
}

static void copy_values(char *to, const char *from, size_t bytes, int to_device, int from_device) {
    char *values = needed(malloc(bytes + 1));
    for (int is_to = 0; is_to < 2; is_to++) {
        char *address = is_to ? to : (char *)from;
        Item item = item_in(block_in(address, 1), address, bytes);
        if (item.block && offloom_is_device(is_to ? to_device : from_device))
            is_lending = 1, lend(item.block, RANGE(item.start, item.stop));
        if (item.block)
            use(item.block, RANGE(item.start, item.stop), OL_HOST, is_to ? OL_WRITE : OL_READ);
        memcpy(is_to ? to : values, is_to ? values : from, bytes);
        if (!open_targets)
            take_back();
    }
    free(values);
    offloom_epoch++;
}

int omp_target_memcpy(void *to, const void *from, size_t bytes, size_t to_offset,
                      size_t from_offset, int to_device, int from_device) {
    LOCK;
    copy_values((char *)to + to_offset, (char *)from + from_offset, bytes, to_device, from_device);
    return 0;
}

int omp_target_memcpy_rect(void *to, const void *from, size_t element, int axes,
                           const size_t *volume, const size_t *to_offsets,
                           const size_t *from_offsets, const size_t *to_shape,
                           const size_t *from_shape, int to_device, int from_device) {
    if (!to && !from)
        return __INT_MAX__;
    size_t to_pitch = element, from_pitch = element;
    for (int axis = 1; axis < axes; axis++)
        to_pitch *= to_shape[axis], from_pitch *= from_shape[axis];
    if (axes == 1)
        return omp_target_memcpy(to, from, *volume * element, *to_offsets * element,
                                 *from_offsets * element, to_device, from_device);
    for (size_t row = 0; row < *volume; row++)
        omp_target_memcpy_rect((char *)to + (*to_offsets + row) * to_pitch,
                               (char *)from + (*from_offsets + row) * from_pitch, element, axes - 1,
                               volume + 1, to_offsets + 1, from_offsets + 1, to_shape + 1,
                               from_shape + 1, to_device, from_device);
    return 0;
}
