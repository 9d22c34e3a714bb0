/* The allocations that are alive on OpenMP's devices, found by either side's address.

   All of this needs the lock. */

typedef struct { int device; const char *start, *stop; struct Mapping *mapping; } Range;

typedef struct Mapping {
    Range on_device, on_host; /* the latter starts at null if the host has no such array */
    const char *array;
    uint32_t number, name;
    int flags;
    int is_pointer_cell;  /* the runtime's own copy of a global pointer */
    int holds_pointers;   /* so its bytes differ between the two sides */
    int is_moved_by_parts, has_been_sent, has_been_taken;
    uint64_t last_copier; /* the serial of a directive */
    uint64_t launches;    /* since the last copy */
} Mapping;

static void *by_device_address, *by_host_address;

/* Ranges that overlap are equal. */
static int by_range(const void *first, const void *second) {
    const Range *one = first, *other = second;
    if (one->device != other->device)
        return one->device - other->device;
    return (one->start >= other->stop) - (one->stop <= other->start);
}

static Mapping *mapping_at(void **table, int device, const char *address) {
    Range **found = tfind(&(Range){device, address, address + 1}, table, by_range);
    return found ? (*found)->mapping : 0;
}

static void add_mapping(Mapping *mapping) {
    mapping->on_device.mapping = mapping->on_host.mapping = mapping;
    tsearch(&mapping->on_device, &by_device_address, by_range);
    if (mapping->on_host.start)
        tsearch(&mapping->on_host, &by_host_address, by_range);
}

static void remove_range(void **table, Range *range) {
    Range **found = tfind(range, table, by_range);
    if (found && *found == range)
        tdelete(range, table, by_range);
}

static void remove_mapping(Mapping *mapping) {
    remove_range(&by_device_address, &mapping->on_device);
    remove_range(&by_host_address, &mapping->on_host);
}

static uint64_t extent_of(const Mapping *mapping) {
    return mapping->on_device.stop - mapping->on_device.start;
}

/* Where the host has what the device has at `address`, or null. */
static const char *host_address(const Mapping *mapping, const char *address) {
    if (!mapping || !mapping->on_host.start)
        return 0;
    /* Padding comes before the data. */
    return mapping->on_host.stop - (mapping->on_device.stop - address);
}

static Event event_about(const Mapping *mapping, int kind) {
    return (Event){
        .kind = kind, .flags = mapping->flags & (ON_STACK | PRIVATE),
        .device = mapping->on_device.device, .site = directive ? directive->site : 0,
        .name = mapping->name, .mapping = mapping->number, .array = (uint64_t)mapping->array,
    };
}

/* `flags` is OPEN or NEEDED, and holds from now on; or it is zero, for one use. */
static void touch(Mapping *mapping, int flags) {
    if (!mapping || mapping->flags & flags)
        return;
    mapping->flags |= flags;
    mapping->has_been_taken = 1;
    Event event = event_about(mapping, TOUCH);
    event.flags = flags;
    record(&event, 0, 0);
}
