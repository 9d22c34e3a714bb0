/* The geometry of copies, and doing them on the host. */

static void section_from_array(Section *section, const char *origin, const Array *array) {
    start_section(section, array->data - origin, array->dtype->size);
    for (int axis = 0; axis < array->ndim; axis++)
        repeat_section(section, array->shape[axis], array->strides[axis]);
}

enum { MOST_PITCH = 0x7fffffff, THREADED_BYTES = 1 << 20, MOST_COPYING_THREADS = 8 };

static Box contiguous_box(int direction, Side to, Side from, ol_index bytes) {
    return (Box){direction, bytes, {1, 1}, to, from};
}

static ol_index volume(const Box *box) {
    return box->width * box->count[0] * box->count[1];
}

static Box slice(Box box, int axis, ol_index first, ol_index count) {
    box.count[axis] = count;
    box.to.offset += first * box.to.pitch[axis];
    box.from.offset += first * box.from.pitch[axis];
    return box;
}

/* One of `parts` nearly equal ones, cut across the outermost axis. It may be empty. */
static Box part_of(Box box, ol_index part, ol_index parts) {
    int axis = box.count[1] > 1;
    ol_index extent = box.count[axis] > 1 ? box.count[axis] : box.width;
    ol_index each = round_up((extent + parts - 1) / parts, box.count[axis] > 1 ? 1 : 64);
    ol_index first = least(part * each, extent), count = least(each, extent - first);
    if (box.count[axis] > 1)
        return slice(box, axis, first, count);
    box.width = count;
    box.to.offset += first;
    box.from.offset += first;
    return box;
}

/* The same copy with the fewest axes. If one is left, it is that of the rows. */
static Box simplified(Box box) {
    for (int round = 0; round < 2; round++) {
        if (box.count[0] > 1 && (box.to.pitch[0] != box.width || box.from.pitch[0] != box.width))
            break;
        box.width *= box.count[0];
        box.count[0] = box.count[1];
        box.count[1] = 1;
        box.to.pitch[0] = box.to.pitch[1];
        box.from.pitch[0] = box.from.pitch[1];
    }
    return box;
}

static int can_be_rows(const Box *box, int axis) {
    return least(box->to.pitch[axis], box->from.pitch[axis]) >= box->width &&
           greatest(box->to.pitch[axis], box->from.pitch[axis]) <= MOST_PITCH;
}

static int has_whole_planes(const Box *box, const Side *side) {
    return side->pitch[1] % side->pitch[0] == 0 && side->pitch[1] >= side->pitch[0] * box->count[0];
}

/* Whether drivers can take a simplified box as one command. */
static int is_regular(const Box *box) {
    if (box->count[0] == 1)
        return 1;
    return can_be_rows(box, 0) &&
           (box->count[1] == 1 || (can_be_rows(box, 1) && has_whole_planes(box, &box->to) &&
                                   has_whole_planes(box, &box->from)));
}

/* The axis across which the fewest slices are regular. */
static int axis_to_slice(const Box *box) {
    if (box->count[1] == 1 || !can_be_rows(box, 0))
        return 0;
    return !can_be_rows(box, 1) || box->count[1] <= box->count[0];
}

static int copy_part(ol_context *context, const void *captured, ol_index part) {
    const struct { Box box; ol_index parts; } *whole = captured;
    Box box = part_of(whole->box, part, whole->parts);
    for (ol_index plane = 0; plane < box.count[1]; plane++) {
        char *to = (char *)box.to.memory + box.to.offset + plane * box.to.pitch[1];
        char *from = (char *)box.from.memory + box.from.offset + plane * box.from.pitch[1];
        for (ol_index row = 0; row < box.count[0]; row++) {
            /* With a constant size, a single element takes no call. */
            if (box.width == 8)
                memcpy(to, from, 8);
            else if (box.width == 4)
                memcpy(to, from, 4);
            else
                memcpy(to, from, box.width);
            to += box.to.pitch[0];
            from += box.from.pitch[0];
        }
    }
    return OL_DONE;
}

/* One core copies more slowly than a PCIe link does. An interrupt may leave this half done. */
static void copy_on_host(Context *context, Box box) {
    struct { Box box; ol_index parts; } whole = {simplified(box), 1};
    if (volume(&box) >= THREADED_BYTES && !context->call->error)
        whole.parts = least(context->visible.threads, MOST_COPYING_THREADS);
    if (whole.parts > 1)
        context->visible.services->launch(&context->visible, copy_part, &whole, whole.parts);
    else
        copy_part(0, &whole, 0);
}
