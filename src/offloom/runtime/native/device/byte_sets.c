/* Sets of bytes, as sorted lists of combs.

   A comb is a 2-D copy as it stands, so a column or the interior of a matrix is one piece, and
   operations cost O(pieces). Only combs that interleave are taken apart, row by row. */

/* `count` teeth of `width` bytes, `pitch` apart. With several teeth, `pitch` exceeds `width`. */
typedef struct { ol_index start, width, pitch, count; } Comb;

/* Each comb ends before the next one starts, and does not touch it. */
typedef struct {
    Comb *combs;
    ol_index count, room;
    int broken; /* memory ran out while it, or a set that it was made from, was built */
} Set;

/* Truth tables: bit `first + 2 * second` says whether a byte is in the result. */
enum { DIFFERENCE = 2, INTERSECTION = 8, UNION = 14 };

#define ENDLESS __INT64_MAX__

static ol_index least(ol_index first, ol_index second) {
    return first < second ? first : second;
}

static ol_index greatest(ol_index first, ol_index second) {
    return first > second ? first : second;
}

static ol_index modulo(ol_index value, ol_index period) {
    ol_index rest = value % period;
    return rest < 0 ? rest + period : rest;
}

static Comb run(ol_index start, ol_index stop) {
    return (Comb){start, stop - start, 0, 1};
}

static ol_index last_tooth(const Comb *comb) {
    return comb->start + (comb->count - 1) * comb->pitch;
}

static ol_index end_of(const Comb *comb) {
    return last_tooth(comb) + comb->width;
}

/* Of a set that is not empty. */
static Comb hull_of(const Set *set) {
    return run(set->combs->start, end_of(set->combs + set->count - 1));
}

static ol_index bytes_in(const Set *set) {
    ol_index bytes = 0;
    for (ol_index index = 0; index < set->count; index++)
        bytes += set->combs[index].width * set->combs[index].count;
    return bytes;
}

static ol_index teeth_in(const Set *set) {
    ol_index teeth = 0;
    for (ol_index index = 0; index < set->count; index++)
        teeth += set->combs[index].count;
    return teeth;
}

/* --- Building --- */

static int make_room(Set *set, ol_index count) {
    if (count <= set->room)
        return 1;
    Comb *combs = realloc(set->combs, 2 * count * sizeof(Comb));
    if (!combs) {
        set->broken = 1;
        return 0;
    }
    set->combs = combs;
    set->room = 2 * count;
    return 1;
}

/* The comb may not start before the set's end. It joins the last one where it can. */
static void append(Set *set, Comb comb) {
    if (comb.count <= 0 || comb.width <= 0)
        return;
    if (set->count) {
        Comb *last = set->combs + set->count - 1;
        ol_index tooth = last_tooth(last), pitch = comb.start - tooth;
        if (pitch == last->width) {
            if (--last->count == 0)
                set->count--;
            append(set, run(tooth, comb.start + comb.width));
            append(set, (Comb){comb.start + comb.pitch, comb.width, comb.pitch, comb.count - 1});
            return;
        }
        if (comb.width == last->width && (last->count == 1 || last->pitch == pitch) &&
            (comb.count == 1 || comb.pitch == pitch)) {
            last->pitch = pitch;
            last->count += comb.count;
            return;
        }
    }
    if (make_room(set, set->count + 1))
        set->combs[set->count++] = comb;
}

static void set_to(Set *set, Comb comb) {
    set->count = 0;
    append(set, comb);
}

/* Replaces `count` combs, from number `first` on. */
static void splice(Set *set, ol_index first, ol_index count, const Set *with) {
    ol_index after = set->count - first - count;
    set->broken |= with->broken;
    if (!make_room(set, first + with->count + after))
        return;
    if (after)
        memmove(set->combs + first + with->count, set->combs + first + count, after * sizeof(Comb));
    if (with->count)
        memcpy(set->combs + first, with->combs, with->count * sizeof(Comb));
    set->count = first + with->count + after;
}

static void copy_set(Set *set, const Set *from) {
    splice(set, 0, set->count, from);
}

/* --- Searching --- */

/* The number of the first comb that ends after `position`. */
static ol_index find(const Set *set, ol_index position) {
    ol_index low = 0, high = set->count;
    while (low < high) {
        ol_index middle = (low + high) / 2;
        if (end_of(set->combs + middle) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A set from one position up to `until`: the bytes of an endless comb, or, if `pitch` is zero,
   all bytes or none, as `width` is nonzero or zero. */
typedef struct { ol_index start, width, pitch, until; } Pattern;

static int includes(const Pattern *pattern, ol_index position) {
    return pattern->pitch ? modulo(position - pattern->start, pattern->pitch) < pattern->width
                          : pattern->width != 0;
}

/* Comb number `index` is the first that ends after `position`. */
static Pattern pattern_at(const Set *set, ol_index index, ol_index position) {
    if (index == set->count)
        return (Pattern){.until = ENDLESS};
    const Comb *comb = set->combs + index;
    if (position < comb->start)
        return (Pattern){.until = comb->start};
    return (Pattern){comb->start, comb->width, comb->count > 1 ? comb->pitch : 0, end_of(comb)};
}

/* Only the tooth or the gap that `position` is in. */
static Pattern flattened(Pattern pattern, ol_index position) {
    if (!pattern.pitch)
        return pattern;
    ol_index phase = modulo(position - pattern.start, pattern.pitch),
             inside = phase < pattern.width;
    return (Pattern){0, inside, 0, position - phase + (inside ? pattern.width : pattern.pitch)};
}

/* Whether the bytes from `start` up to `stop` are all in the set, or all outside it. */
static int is_uniform(const Set *set, ol_index start, ol_index stop, int inside) {
    Pattern pattern = flattened(pattern_at(set, find(set, start), start), start);
    return pattern.until >= stop && (pattern.width != 0) == inside;
}

/* The combs that may meet `range`, and one more on each side. It shares the set's memory. */
static Set around(const Set *set, Comb range) {
    ol_index first = greatest(find(set, range.start) - 1, 0);
    ol_index stop = least(find(set, end_of(&range)) + 2, set->count);
    return (Set){set->combs + first, stop - first, 0, set->broken};
}

/* --- Combining --- */

static void append_pattern(Set *set, Pattern pattern, ol_index position) {
    if (!pattern.pitch) {
        if (pattern.width)
            append(set, run(position, pattern.until));
        return;
    }
    ol_index tooth = position - modulo(position - pattern.start, pattern.pitch);
    if (tooth < position) {
        append(set, run(position, least(tooth + pattern.width, pattern.until)));
        tooth += pattern.pitch;
    }
    ol_index room = pattern.until - tooth - pattern.width;
    ol_index whole = room < 0 ? 0 : room / pattern.pitch + 1;
    append(set, (Comb){tooth, pattern.width, pattern.pitch, whole});
    append(set, run(tooth + whole * pattern.pitch, pattern.until));
}

static int truth_at(const Pattern both[2], int operation, ol_index position) {
    return operation >> (includes(both, position) + 2 * includes(both + 1, position)) & 1;
}

/* Zero if no one pattern describes the result. */
static int combine_patterns(Pattern *result, const Pattern both[2], int operation) {
    ol_index pitch = greatest(both[0].pitch, both[1].pitch), edges[2] = {-1, -1};
    for (const Pattern *pattern = both; pattern < both + 2; pattern++) {
        if (pattern->pitch && pattern->pitch != pitch)
            return 0;
        for (int end = 0; pattern->pitch && end < 2; end++) {
            ol_index edge = modulo(pattern->start + end * pattern->width, pitch);
            int rises = truth_at(both, operation, edge);
            if (rises == truth_at(both, operation, edge - 1))
                continue;
            if (edges[rises] >= 0 && edges[rises] != edge)
                return 0;
            edges[rises] = edge;
        }
    }
    ol_index until = least(both[0].until, both[1].until);
    *result = edges[1] < 0 ? (Pattern){0, truth_at(both, operation, 0), 0, until}
                           : (Pattern){edges[1], modulo(edges[0] - edges[1], pitch), pitch, until};
    return 1;
}

/* `second` counts as moved up by `shift` bytes. */
static void combine(Set *result, const Set *first, int operation, const Set *second,
                    ol_index shift) {
    result->count = 0;
    result->broken |= first->broken | second->broken;
    ol_index position = -ENDLESS / 2, in_first = 0, in_second = 0;
    while (position < ENDLESS) {
        while (in_first < first->count && end_of(first->combs + in_first) <= position)
            in_first++;
        while (in_second < second->count && end_of(second->combs + in_second) + shift <= position)
            in_second++;
        Pattern both[2] = {pattern_at(first, in_first, position),
                           pattern_at(second, in_second, position - shift)}, combined;
        both[1].start += shift;
        if (both[1].until < ENDLESS)
            both[1].until += shift;
        if (!combine_patterns(&combined, both, operation)) {
            int coarser = both[1].pitch > both[0].pitch;
            both[coarser] = flattened(both[coarser], position);
            combine_patterns(&combined, both, operation);
        }
        append_pattern(result, combined, position);
        position = combined.until;
    }
}

/* Takes no time over the combs of `large` that are far from `small`, which is not empty. */
static void intersect(Set *result, const Set *large, const Set *small) {
    Set near = around(large, hull_of(small));
    combine(result, &near, INTERSECTION, small, 0);
}

/* For UNION and DIFFERENCE. Returns whether that made a difference. */
static int change(Set *set, int operation, const Set *operand, Set *scratch) {
    if (!operand->count)
        return 0;
    Set near = around(set, hull_of(operand));
    combine(scratch, &near, operation, operand, 0);
    int differs = bytes_in(scratch) != bytes_in(&near);
    splice(set, near.combs - set->combs, near.count, scratch);
    return differs;
}
