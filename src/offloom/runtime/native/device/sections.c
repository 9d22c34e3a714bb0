/* The bytes that a section of an array covers. */

typedef struct { ol_index count, pitch; } Repeat;

/* `width` bytes at `start`, repeated along axes whose pitches are positive and ascend. */
typedef struct {
    ol_index start, stop, width, ndim;
    Repeat axes[MOST_AXES + 1]; /* a complex array has one more */
} Section;

static void start_section(Section *section, ol_index start, ol_index width) {
    section->start = start;
    section->stop = start + width;
    section->width = width;
    section->ndim = 0;
}

static void repeat_section(Section *section, ol_index count, ol_index pitch) {
    if (count <= 0)
        section->width = 0;
    if (count <= 1 || !pitch)
        return;
    *(pitch < 0 ? &section->start : &section->stop) += (count - 1) * pitch;
    ol_index place = section->ndim++;
    for (; place && section->axes[place - 1].pitch > labs(pitch); place--)
        section->axes[place] = section->axes[place - 1];
    section->axes[place] = (Repeat){count, labs(pitch)};
}

/* `start` is the position of the array's first element. The width is zero if there are none. */
static void section_from_axes(Section *section, ol_index start, ol_index element_bytes, int ndim,
                              const ol_axis *axes) {
    start_section(section, start, element_bytes);
    for (const ol_axis *axis = axes; axis < axes + ndim; axis++) {
        ol_index first = greatest(axis->first, 0), last = least(axis->last, axis->extent - 1);
        if (first > last) {
            section->width = 0;
            return;
        }
        ol_index pitch = axis->stride * element_bytes;
        section->start += first * pitch;
        section->stop += first * pitch;
        repeat_section(section, last - first + 1, pitch);
    }
}

static void merge_axes(Section *section) {
    ol_index kept = 0;
    for (const Repeat *axis = section->axes; axis < section->axes + section->ndim; axis++) {
        Repeat *inner = kept ? section->axes + kept - 1 : 0;
        if (!inner && axis->pitch <= section->width)
            section->width += (axis->count - 1) * axis->pitch;
        else if (inner && axis->pitch == inner->pitch * inner->count)
            inner->count *= axis->count;
        else
            section->axes[kept++] = *axis;
    }
    section->ndim = kept;
}

/* Doubling makes this exact also where the section overlaps or interleaves with itself. */
static void set_from_section(Set *set, Section *section, Set *scratch) {
    set->count = 0;
    if (!section->width)
        return;
    merge_axes(section);
    Repeat rows = section->ndim ? section->axes[0] : (Repeat){1, 0};
    append(set, (Comb){section->start, section->width, rows.pitch, rows.count});
    for (const Repeat *axis = section->axes + 1; axis < section->axes + section->ndim; axis++)
        for (ol_index done = 1; done < axis->count; done *= 2) {
            combine(scratch, set, UNION, set, least(done, axis->count - done) * axis->pitch);
            copy_set(set, scratch);
        }
}
