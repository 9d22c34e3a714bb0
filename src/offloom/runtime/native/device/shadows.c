/* The host's side, for one call, of arrays that live on a device.

   It is address space that takes memory only where the host touches it. Mostly the host does not,
   and then the next call can have it without a system call. The GIL guards all of this. */

typedef struct Shadow {
    char *memory;
    int size_class; /* the logarithm of its size */
    int touched, depth;
    struct Shadow *next;
} Shadow;

enum { SMALLEST_SHADOW = 16, MOST_SPARE_SHADOWS = 16 };

static Shadow *spare_shadows[64];

static void release_shadow(Object *capsule) {
    Shadow *shadow = PyCapsule_GetPointer(capsule, 0),
           **spares = spare_shadows + shadow->size_class;
    shadow->depth = *spares ? (*spares)->depth + 1 : 1;
    if (shadow->depth > MOST_SPARE_SHADOWS ||
        (shadow->touched && shadow->size_class > SMALLEST_SHADOW)) {
        munmap(shadow->memory, (size_t)1 << shadow->size_class);
        free(shadow);
        return;
    }
    shadow->next = *spares;
    *spares = shadow;
}

/* A capsule that owns `*result`, or null with an exception set. */
static Object *new_shadow(ol_index bytes, Shadow **result) {
    int size_class = greatest(64 - __builtin_clzll(bytes | 1), SMALLEST_SHADOW);
    Shadow *shadow = spare_shadows[size_class];
    if (shadow) {
        spare_shadows[size_class] = shadow->next;
    } else {
        if (!(shadow = calloc(1, sizeof(Shadow))))
            return PyErr_NoMemory();
        shadow->size_class = size_class;
        shadow->memory = mmap(0, (size_t)1 << size_class, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (shadow->memory == MAP_FAILED) {
            free(shadow);
            return PyErr_NoMemory();
        }
    }
    *result = shadow;
    return PyCapsule_New(shadow, 0, release_shadow);
}
