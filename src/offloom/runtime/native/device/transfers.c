/* Copies between the host and a device, and copies and fills within a device.

   A send has taken its data when it returns. A fetch is complete only after `collect`. */

enum { DIRECT_BYTES = 256 << 10, MOST_DIRECT_BYTES = 64 << 20 };

static int enqueue_copy(Session *session, Box box) {
    box = simplified(box);
    int code =
        is_regular(&box) ? session->device->backend->copy(session->device, &box) : TOO_INTRICATE;
    if (code != TOO_INTRICATE)
        return fails(session, code, "copying");
    int axis = axis_to_slice(&box);
    for (ol_index index = 0; index < box.count[axis]; index++)
        if (enqueue_copy(session, slice(box, axis, index, 1)) ||
            (is_interrupted(session) && !session->borrows))
            return 1;
    return 0;
}

/* Room for `bytes`, and for one more arrival, in the current stage. */
static Stage *stage_with_room(Session *session, ol_index bytes) {
    Channel *channel = session->channel;
    Stage *stage = channel->stages + channel->current;
    if (stage->used + bytes > STAGE_BYTES || stage->arrival_count == MOST_ARRIVALS) {
        if (mark(session, &stage->marker))
            return 0;
        stage->marked = 1;
        stage = channel->stages + (channel->current + 1) % STAGES;
        if (stage->marked && await(session, stage->marker))
            return 0;
        empty_stage(session, stage);
        channel->current = stage - channel->stages;
    }
    if (!stage->memory) {
        void *memory;
        int code = session->device->backend->pin(session->device, STAGE_BYTES, &memory);
        if (fails(session, code, "allocating pinned memory"))
            return 0;
        stage->memory = memory;
    }
    return stage;
}

/* The host packs or unpacks one stage while the device copies another. */
static int copy_in_stages(Session *session, Box box) {
    ol_index bytes = volume(&box);
    if (bytes > STAGE_BYTES)
        return copy_in_stages(session, part_of(box, 0, 2)) ||
               copy_in_stages(session, part_of(box, 1, 2));
    Stage *stage = begin_work(session) ? 0 : stage_with_room(session, bytes);
    if (!stage)
        return 1;
    Box first = box, second = box;
    first.to = second.from =
        (Side){stage->memory, stage->used, {box.width, box.width * box.count[0]}};
    stage->used += round_up(bytes, 64);
    if (box.direction == TO_DEVICE) {
        copy_on_host(session->context, first);
        return is_interrupted(session) || enqueue_copy(session, second);
    }
    stage->arrivals[stage->arrival_count++] = second;
    session->fetching = 1;
    return enqueue_copy(session, first);
}

/* The driver uses the host's memory itself, and nothing may interrupt that. So the queue is
   drained first, and the copy is done in parts. */
static int copy_directly(Session *session, Box box) {
    if (volume(&box) > MOST_DIRECT_BYTES)
        return copy_directly(session, part_of(box, 0, 2)) ||
               copy_directly(session, part_of(box, 1, 2));
    if (begin_work(session) || drain(session) || begin_work(session))
        return 1;
    int borrowed = session->borrows;
    session->borrows = 1;
    enqueue_copy(session, box);
    int stopped = drain(session);
    session->borrows = borrowed;
    return stopped;
}

/* `in_place` says that both sides are the same memory. A driver then has nothing to do, unless it
   keeps a copy of its own after all, as OpenCL allows it to. */
static int transfer(Session *session, Box box, int in_place) {
    box = simplified(box);
    if (box.direction == ON_DEVICE)
        return begin_work(session) || enqueue_copy(session, box);
    int is_large_run = box.count[0] == 1 && box.width >= DIRECT_BYTES;
    return in_place || (session->device->is.unified && is_large_run) ? copy_directly(session, box)
                                                                     : copy_in_stages(session, box);
}

/* All device memory has room for whole 32-bit words. */
static int fill_with_zeros(Session *session, void *memory, ol_index bytes) {
    if (begin_work(session))
        return 1;
    Device *device = session->device;
    int code = bytes ? device->backend->zero(device, memory, round_up(bytes, 4)) : 0;
    return fails(session, code, "filling memory");
}

static int collect(Session *session) {
    return session->fetching && drain(session);
}

/* Both sides have the same layout. Equal combs that are evenly spaced make one box. */
static int transfer_set(Session *session, const Set *set, int direction, Side to, Side from,
                        int in_place) {
    for (const Comb *comb = set->combs, *end = comb + set->count, *next; comb < end; comb = next) {
        ol_index spacing = comb + 1 < end ? comb[1].start - comb->start : 0;
        for (next = comb + 1; next < end; next++)
            if (next->width != comb->width || next->count != comb->count ||
                next->pitch != comb->pitch || next->start - next[-1].start != spacing)
                break;
        Box box = {direction, comb->width, {comb->count, next - comb},
                   {to.memory, to.offset + comb->start, {comb->pitch, spacing}},
                   {from.memory, from.offset + comb->start, {comb->pitch, spacing}}};
        if (transfer(session, box, in_place))
            return 1;
    }
    return 0;
}

/* --- Between two arrays of one shape, whose layouts may differ. --- */

typedef struct { ol_index count, to, from, rank; } CopyAxis;

static int transfer_axes(Session *session, Box box, const CopyAxis *axes, int ndim) {
    if (ndim <= 2) {
        for (int axis = 0; axis < ndim; axis++) {
            box.count[axis] = axes[axis].count;
            box.to.pitch[axis] = axes[axis].to;
            box.from.pitch[axis] = axes[axis].from;
        }
        return transfer(session, box, 0);
    }
    const CopyAxis *outer = axes + ndim - 1;
    for (ol_index index = 0; index < outer->count; index++) {
        if (transfer_axes(session, box, axes, ndim - 1))
            return 1;
        box.to.offset += outer->to;
        box.from.offset += outer->from;
    }
    return 0;
}

/* `box` is that of the first element. Axes are ordered to suit the device: the host can gather. */
static int transfer_array(Session *session, Box box, const Array *to, const Array *from) {
    const Array *leader = box.direction == TO_HOST ? from : to;
    CopyAxis axes[MOST_AXES];
    int ndim = 0, kept = 0;
    for (int axis = 0; axis < to->ndim; axis++) {
        CopyAxis next = {to->shape[axis], to->strides[axis], from->strides[axis],
                         labs(leader->strides[axis])};
        if (next.count == 1)
            continue;
        if (leader->strides[axis] < 0) {
            box.to.offset += (next.count - 1) * next.to;
            box.from.offset += (next.count - 1) * next.from;
            next = (CopyAxis){next.count, -next.to, -next.from, next.rank};
        }
        int place = ndim++;
        for (; place && axes[place - 1].rank > next.rank; place--)
            axes[place] = axes[place - 1];
        axes[place] = next;
    }
    for (const CopyAxis *axis = axes; axis < axes + ndim; axis++) {
        CopyAxis *inner = kept ? axes + kept - 1 : 0;
        if (!inner && axis->to == box.width && axis->from == box.width)
            box.width *= axis->count;
        else if (inner && axis->to == inner->to * inner->count &&
                 axis->from == inner->from * inner->count)
            inner->count *= axis->count;
        else
            axes[kept++] = *axis;
    }
    return transfer_axes(session, box, axes, kept);
}
