/* A buffer's twin on a device, and which bytes are stale on which side.

   Both sides have the same layout. Positions count bytes from `host`. No byte is stale on both
   sides, and the bytes between the elements of a strided array are stale on neither, so they never
   move. Transfers are exact, except where a little more saves many pieces. */

enum { REMEMBERED_USES = 8, REMEMBERED_AXES = 3, FREE_SENDS = 2 };
enum { PIECE_COST = 64 << 10 }; /* the bytes that could move in the time that a copy takes to start */

/* A use that has been served, and needs nothing until either set changes. */
typedef struct {
    ol_index start, width, side, mode;
    Repeat axes[REMEMBERED_AXES];
} Use;

typedef struct Mirror {
    char *host;
    ol_index bytes, sends;
    int references;
    int ready[2]; /* each side has memory, and its zeros if it is due any */
    int contents; /* as it was declared; OL_ZEROS only until the device has them */
    int solid;    /* every byte is an element's */
    int may_share, read_only;
    Side place;    /* on the device. Its offset is set from the start. */
    char *address; /* that of `place` for phantoms */
    Block *block;
    Array *phantom; /* keeps the memory instead of `block`, if the arrays live on the device */
    int *touched;   /* of their shadow */
    Set elements, stale[2];
    int use_count;
    Use *uses;
    Identity identity; /* an argument's. The call's own arrays get theirs when they first move. */
} Mirror;

/* It has no elements yet. */
static Mirror *new_mirror(Session *session, char *host, ol_index bytes) {
    Mirror *mirror = malloc(sizeof(Mirror));
    if (!mirror) {
        lacks_host_memory(session);
        return 0;
    }
    *mirror =
        (Mirror){host, bytes, .ready[OL_HOST] = 1, .may_share = session->device->is.shares_memory};
    return mirror;
}

static Mirror *hold_mirror(Mirror *mirror) {
    mirror->references++;
    return mirror;
}

/* `session` may be null if the arrays live on the device. */
static void release_mirror(Session *session, Mirror *mirror) {
    if (!mirror || --mirror->references)
        return;
    if (mirror->block)
        release_block(session, mirror->block);
    free(mirror->elements.combs);
    free(mirror->stale[OL_HOST].combs);
    free(mirror->stale[OL_DEVICE].combs);
    free(mirror->uses);
    free(mirror);
}

static int is_broken(Session *session, const Mirror *mirror) {
    int broken = mirror->elements.broken | mirror->stale[OL_HOST].broken |
                 mirror->stale[OL_DEVICE].broken | session->wanted.broken | session->part.broken;
    return broken && lacks_host_memory(session);
}

static void add_elements(Session *session, Mirror *mirror, const Array *array) {
    Section section;
    section_from_array(&section, mirror->host, array);
    set_from_section(&session->wanted, &section, &session->scratch);
    change(&mirror->elements, UNION, &session->wanted, &session->scratch);
}

/* Comes after the last of the elements. */
static int start_valid_on(Session *session, Mirror *mirror, int side) {
    mirror->solid = bytes_in(&mirror->elements) == mirror->bytes;
    copy_set(&mirror->stale[!side], &mirror->elements);
    return is_broken(session, mirror);
}

/* A buffer that has no mirror yet has been used only by the host. */
static Mirror *mirror_of(Session *session, Buffer *buffer) {
    if (buffer->mirror)
        return buffer->mirror;
    const Array *array = buffer->given ? 0 : buffer->owner;
    Bounds span =
        array ? bounds(array) : (Bounds){buffer->data, (char *)buffer->data + buffer->bytes};
    Mirror *mirror = new_mirror(session, span.start, span.stop - span.start);
    if (!mirror)
        return 0;
    buffer->mirror = hold_mirror(mirror);
    if (array) {
        add_elements(session, mirror, array);
        mirror->read_only = !(array->flags & WRITEABLE);
    } else {
        set_to(&mirror->elements, run(0, mirror->bytes));
    }
    return start_valid_on(session, mirror, OL_HOST) ? 0 : mirror;
}

/* --- Device memory --- */

static void set_block(Mirror *mirror, Block *block) {
    mirror->block = block;
    mirror->place.memory = block->memory;
    mirror->address = block->address + mirror->place.offset;
}

/* Drivers share only whole pages; of anything else they would keep a copy. */
static Block *borrow_pages(Session *session, Mirror *mirror) {
    ol_index page = sysconf(_SC_PAGESIZE), offset = (size_t)mirror->host % page;
    Block *block = allocate_block(session, round_up(offset + mirror->bytes, page),
                                  mirror->host - offset, mirror->read_only);
    if (block) {
        session->borrows = 1;
        mirror->place.offset = offset;
        mirror->stale[OL_DEVICE].count = 0;
        mirror->contents = OL_UNSET;
    }
    return block;
}

static int is_in_place(const Mirror *mirror) {
    return mirror->block && mirror->block->borrowed;
}

static Block *allocate_for(Session *session, const Mirror *mirror, ol_index bytes) {
    Identity own = {session->context->call->own_name};
    return allocate_array_block(session, bytes, mirror->identity.name ? &mirror->identity : &own,
                                mirror->host);
}

static int provide_memory(Session *session, Mirror *mirror) {
    if (mirror->block || mirror->phantom)
        return 0;
    ol_index bytes = mirror->place.offset + mirror->bytes;
    Block *block = mirror->contents == OL_NUMBERS         ? allocate_block(session, bytes, 0, 0)
                   : mirror->may_share && mirror->bytes ? borrow_pages(session, mirror)
                                                          : allocate_for(session, mirror, bytes);
    if (block)
        set_block(mirror, block);
    return !block;
}

static int make_ready(Session *session, Mirror *mirror, int side, int overwrites_all) {
    if (side == OL_HOST)
        return STOP(session, "internal_error", "s", "the host uses a device's array");
    if (provide_memory(session, mirror))
        return 1;
    mirror->ready[OL_DEVICE] = 1;
    if (mirror->contents != OL_ZEROS)
        return 0;
    mirror->contents = OL_UNSET;
    return !overwrites_all && !is_uniform(&mirror->stale[OL_DEVICE], 0, mirror->bytes, 1) &&
           fill_with_zeros(session, mirror->place.memory, mirror->bytes);
}

/* Gives the mirror device memory that can outlive the host's. */
static int stop_sharing(Session *session, Mirror *mirror) {
    mirror->may_share = 0;
    if (!is_in_place(mirror))
        return 0;
    Block *borrowed = mirror->block, *block = allocate_for(session, mirror, mirror->bytes);
    if (!block)
        return 1;
    transfer(session,
             contiguous_box(ON_DEVICE, (Side){block->memory}, mirror->place, mirror->bytes), 0);
    mirror->place.offset = 0;
    set_block(mirror, block);
    release_block(session, borrowed);
    return session->stopped;
}

/* --- Moving what is stale --- */

/* If most of the array moves and the host has all of it, all is hashed. So a grid's interior that
   has come back can be compared with the whole grid that goes over next. */
static int trace_refresh(Session *session, Mirror *mirror, int side, const Set *part,
                         ol_index start) {
    const Recorder *own = recorder_of(session);
    if (!mirror->identity.name) {
        mirror->identity = (Identity){session->context->call->own_name, (ol_index)mirror->host};
        own->forget(mirror->identity.array);
    }
    Event event = event_of(session, side == OL_HOST ? FETCH : SEND, &mirror->identity);
    if (end_traced_copy(session, &event, start))
        return 1;
    event.flags = NEEDED;
    event.bytes = bytes_in(part);
    int is_host_valid = bytes_in(&mirror->stale[OL_HOST]) == (side == OL_HOST ? event.bytes : 0);
    Comb hashed = part->count == 1 ? part->combs[0] : run(0, 0);
    if (mirror->solid && is_host_valid && 2 * event.bytes > mirror->bytes)
        hashed = run(0, mirror->bytes);
    event.address = (uint64_t)(mirror->phantom ? mirror->address : mirror->host) +
                    mirror->identity.offset + hashed.start;
    own->record_copy(&event, mirror->host + hashed.start, hashed.width, hashed.count, hashed.pitch,
                     mirror->bytes);
    return 0;
}

/* Makes `part` of what is stale on a side valid there. The host must `collect` it. */
static int refresh(Session *session, Mirror *mirror, int side, const Set *part) {
    if (!part->count)
        return 0;
    Side sides[2] = {[OL_HOST] = {mirror->host}, [OL_DEVICE] = mirror->place};
    int is_traced = recorder_of(session) && mirror->contents != OL_NUMBERS && !is_in_place(mirror);
    ol_index start = is_traced ? begin_traced_copy(session) : 0;
    if (transfer_set(session, part, side, sides[side], sides[!side], is_in_place(mirror)) ||
        (is_traced && trace_refresh(session, mirror, side, part, start)))
        return 1;
    if (mirror->contents == OL_NUMBERS)
        count_read_back();
    mirror->use_count = 0;
    if (mirror->touched)
        *mirror->touched = 1;
    if (part == &mirror->stale[side])
        mirror->stale[side].count = 0;
    else
        change(&mirror->stale[side], DIFFERENCE, part, &session->scratch);
    return 0;
}

static int refresh_all(Session *session, Mirror *mirror, int side) {
    return refresh(session, mirror, side, &mirror->stale[side]);
}

/* Whether moving the set exactly would take longer than moving its hull both ways. */
static int would_shatter(const Mirror *mirror, const Set *wanted, int side) {
    enum { FEW_PIECES = 64, FEW_TEETH = 1024, TOOTH_COST = 128 };
    Comb hull = hull_of(wanted);
    ol_index teeth = teeth_in(wanted);
    ol_index pieces = greatest(wanted->count, around(&mirror->stale[!side], hull).count);
    return (teeth > FEW_TEETH && teeth > hull.width / TOOTH_COST) ||
           pieces > FEW_PIECES + hull.width / PIECE_COST;
}

/* A read takes along the small gaps within it, and then a small rest: so the neighbourhoods of a
   stencil come in one transfer. Once piecemeal sends have cost as much as the rest would, that goes
   too, since only the data may tell which rows a loop will read. */
static int prepare_read(Session *session, Mirror *mirror, int side, const Set *wanted) {
    Set *stale = &mirror->stale[side], *part = &session->part;
    intersect(part, stale, wanted);
    if (!part->count)
        return 0;
    Comb hull = hull_of(wanted);
    if (mirror->solid && hull.width - bytes_in(wanted) <= hull.width / 5)
        intersect(part, stale, &(Set){&hull, 1});
    ol_index bytes = bytes_in(part);
    int takes_all = mirror->contents == OL_NUMBERS || bytes_in(stale) - bytes <= bytes / 8;
    if (side == OL_DEVICE && ++mirror->sends > FREE_SENDS)
        takes_all |= bytes_in(stale) <= mirror->sends * PIECE_COST;
    return refresh(session, mirror, side, takes_all ? stale : part) ||
           (side == OL_HOST && collect(session));
}

/* A write claims the gaps within it if they are valid and no larger than itself: so the interior
   of a grid comes back in one piece. */
static void note_write(Session *session, Mirror *mirror, int side, const Set *wanted) {
    Comb hull = hull_of(wanted);
    change(&mirror->stale[side], DIFFERENCE, wanted, &session->scratch);
    int claims_gaps = mirror->solid && hull.width <= 2 * bytes_in(wanted) &&
                      is_uniform(&mirror->stale[side], hull.start, end_of(&hull), 0);
    if (change(&mirror->stale[!side], UNION, claims_gaps ? &(Set){&hull, 1} : wanted,
               &session->scratch))
        mirror->use_count = 0;
}

static int serve_section(Session *session, Mirror *mirror, Section *section, int side, int mode) {
    Set *wanted = &session->wanted;
    set_from_section(wanted, section, &session->scratch);
    if (wanted->count && (!mirror->solid || section->start < 0 || section->stop > mirror->bytes)) {
        intersect(&session->part, &mirror->elements, wanted);
        copy_set(wanted, &session->part);
    }
    if (!wanted->count)
        return is_broken(session, mirror);
    if (mirror->solid && teeth_in(wanted) > 1 && would_shatter(mirror, wanted, side)) {
        set_to(wanted, hull_of(wanted));
        mode |= OL_READ;
    }
    int overwrites_all = mode == OL_WRITE && bytes_in(wanted) == mirror->bytes;
    if ((!mirror->ready[side] && make_ready(session, mirror, side, overwrites_all)) ||
        (mode & OL_READ && prepare_read(session, mirror, side, wanted)))
        return 1;
    if (mode & OL_WRITE) {
        /* Kernels may still be reading these very bytes. */
        if (side == OL_HOST && is_in_place(mirror) && drain(session))
            return 1;
        note_write(session, mirror, side, wanted);
    }
    return is_broken(session, mirror);
}

/* In a time loop nearly every use has nothing to do. Mostly its hull shows that; if not, it is
   one of the last few. */
static int use_section(Session *session, Mirror *mirror, Section *section, int side, int mode) {
    if (!section->width)
        return 0;
    int writes = (mode & OL_WRITE) != 0;
    if (mirror->ready[side] &&
        is_uniform(&mirror->stale[side ^ writes], section->start, section->stop, writes))
        return 0;
    merge_axes(section);
    if (!section->ndim || section->ndim > REMEMBERED_AXES)
        return serve_section(session, mirror, section, side, mode);

    Use use = {section->start, section->width, side, mode};
    memcpy(use.axes, section->axes, section->ndim * sizeof(Repeat));
    for (int index = 0; index < mirror->use_count; index++)
        if (!memcmp(mirror->uses + index, &use, sizeof use))
            return 0;
    if (serve_section(session, mirror, section, side, mode))
        return 1;
    if (mirror->uses || (mirror->uses = malloc(REMEMBERED_USES * sizeof(Use)))) {
        mirror->use_count %= REMEMBERED_USES;
        mirror->uses[mirror->use_count++] = use;
    }
    return 0;
}

static int use_array(Session *session, Mirror *mirror, const Array *array, int side, int mode) {
    Section section;
    section_from_array(&section, mirror->host, array);
    return use_section(session, mirror, &section, side, mode);
}

/* --- Services --- */

static Session *session_of(ol_context *visible) {
    return ((Context *)visible)->call->session;
}

static int serve_fresh(ol_context *visible, ol_buffer *handle, ol_index bytes, int contents) {
    Session *session = session_of(visible);
    Buffer *buffer = (Buffer *)handle;
    if (!buffer)
        return 0;
    /* A negative size is one that overflowed. */
    if (bytes < 0)
        return lacks_host_memory(session);
    Mirror *mirror = new_mirror(session, buffer->data, bytes);
    if (!mirror)
        return 1;
    release_mirror(session, buffer->mirror);
    buffer->mirror = hold_mirror(mirror);
    mirror->contents = contents;
    mirror->solid = 1;
    mirror->ready[OL_HOST] = buffer->bytes >= bytes;
    mirror->may_share &= mirror->ready[OL_HOST];
    set_to(&mirror->elements, run(0, bytes));
    /* Python raises MemoryError even for an array that it never uses. */
    if (bytes > session->device->is.capacity && !mirror->ready[OL_HOST])
        return provide_memory(session, mirror);
    return is_broken(session, mirror);
}

static int serve_use(ol_context *visible, ol_buffer *handle, const void *data,
                     ol_index element_bytes, int ndim, const ol_axis *axes, int side, int mode) {
    Session *session = session_of(visible);
    Buffer *buffer = (Buffer *)handle;
    if (!buffer || (side == OL_HOST && !buffer->mirror))
        return 0;
    Mirror *mirror = mirror_of(session, buffer);
    if (!mirror)
        return 1;
    Section section;
    section_from_axes(&section, (const char *)data - mirror->host, element_bytes, ndim, axes);
    return use_section(session, mirror, &section, side, mode);
}
