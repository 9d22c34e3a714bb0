/* The arrays that an exported function takes and gives. */

/* Fills the slots of a dense array, or returns zero if it cannot be one. */
static inline int take_array(ol_value *slots, Buffer *buffer, const void *data, ol_index bytes,
                             int ndim, const ol_index *shape) {
    ol_index count = 1;
    for (int axis = ndim; axis--;) {
        slots[2 + axis].i = shape[axis];
        slots[2 + ndim + axis].i = count;
        if ((unsigned long long)shape[axis] > LARGEST_EXTENT ||
            __builtin_mul_overflow(count, shape[axis], &count))
            return 0;
    }
    buffer->data = slots[1].p = (void *)data;
    slots[0].p = buffer;
    return !__builtin_mul_overflow(count, bytes, &buffer->bytes) &&
           (unsigned long long)buffer->bytes <= (size_t)-1 / 2 &&
           (!count || (data && (size_t)data % bytes == 0));
}

static inline int overlap(const Buffer *one, const Buffer *other) {
    size_t first = (size_t)one->data, second = (size_t)other->data;
    return one->bytes && other->bytes && first < second + (size_t)other->bytes &&
           second < first + (size_t)one->bytes;
}

static inline char *copy_out(char *to, const char *from, ol_index bytes, int ndim,
                             const ol_value *shape, const ol_value *strides) {
    if (!ndim || (ndim == 1 && strides->i == 1)) {
        size_t size = bytes * (ndim ? shape->i : 1);
        return (char *)__builtin_memcpy(to, from, size) + size;
    }
    for (ol_index at = 0; at < shape->i; at++)
        to = copy_out(to, from + at * strides->i * bytes, bytes, ndim - 1, shape + 1, strides + 1);
    return to;
}

/* A buffer of the result's own, in C's order. It is null if there is too little memory. */
static inline Buffer *own_result(Context *context, const ol_value *slots, ol_index bytes, int ndim) {
    Buffer *buffer = slots[0].p;
    ol_index count = 1;
    int is_whole = buffer && buffer->context == context && buffer->references > 0 &&
                   buffer->data == slots[1].p;
    for (int axis = ndim; axis--; count *= slots[2 + axis].i)
        is_whole &= slots[2 + axis].i == 1 || slots[2 + ndim + axis].i == count;
    if (!is_whole) {
        if (!(buffer = (Buffer *)serve_allocate(&context->visible, count * bytes, 0)))
            return 0;
        if (count)
            copy_out(buffer->data, slots[1].p, bytes, ndim, slots + 2, slots + 2 + ndim);
    }
    buffer->references = 0; /* so that no other result takes it too */
    return buffer;
}

static inline void *hand_over(Buffer *buffer) {
    delist(buffer);
    if (buffer->mirror)
        drop_mirror(buffer);
    return buffer->data;
}
