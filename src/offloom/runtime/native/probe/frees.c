/* Noticing when the host frees an array that a device has had, since the next one that is
   allocated is likely to have its address. */

enum { WATCH_BITS = 16 };

/* A collision only loses the older array, so this needs no lock. */
static const void *watched[1 << WATCH_BITS];

static const void **watch_of(const void *array) {
    return watched + ((uint64_t)array * 0x9E3779B97F4A7C15 >> (64 - WATCH_BITS));
}

static void watch(const void *array) {
    STORE(*watch_of(array), array);
}

EXPORTED void free(void *memory) {
    static void (*next_free)(void *);
    static int is_looking;
    if (!memory)
        return;
    if (!LOAD(next_free)) {
        /* dlsym frees the text of an earlier error, which is then lost. */
        if (ADD(is_looking, 1) == 1)
            STORE(next_free, dlsym(RTLD_NEXT, "free"));
        if (!LOAD(next_free))
            return;
    }
    if (LOAD(*watch_of(memory)) == memory) {
        STORE(*watch_of(memory), 0);
        if (header)
            record(&(Event){.kind = FORGET, .array = (uint64_t)memory}, 0, 0);
    }
    next_free(memory);
}

static int is_on_stack(const void *array) {
    static __thread struct { void *start; size_t bytes; int is_known; } stack;
    pthread_attr_t attributes;
    if (!stack.is_known && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &stack.start, &stack.bytes);
        pthread_attr_destroy(&attributes);
    }
    stack.is_known = 1;
    /* An unlimited stack is said to reach down to the heap. */
    return array > __builtin_frame_address(0) && (char *)array < (char *)stack.start + stack.bytes;
}
