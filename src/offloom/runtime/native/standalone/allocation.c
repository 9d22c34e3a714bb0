/* The program's own calls of the allocator, which the linker sends here.

   Each block is padded, so that a pointer to its end is not one to just before the next. */

static void *noted(void *memory, size_t bytes) {
    LOCK;
    if (memory && bytes)
        new_block(memory, bytes, 0);
    return memory;
}

static size_t padded(size_t bytes) {
    return bytes + REACH < bytes ? bytes : bytes + REACH;
}

void *__wrap_malloc(size_t bytes) {
    return noted(malloc(padded(bytes)), bytes);
}

void *__wrap_calloc(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? calloc(count, size)
                                                       : noted(calloc(padded(bytes), 1), bytes);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    int code = posix_memalign(memory, alignment, padded(bytes));
    noted(code ? 0 : *memory, bytes);
    return code;
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    void *memory;
    alignment = alignment < sizeof memory ? sizeof memory : alignment;
    return __wrap_posix_memalign(&memory, alignment, bytes) ? 0 : memory;
}

void *__wrap_memalign(size_t alignment, size_t bytes) {
    return __wrap_aligned_alloc(alignment, bytes);
}

char *__wrap_strdup(const char *text) {
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : 0;
}

void __wrap_free(void *memory) {
    LOCK;
    Block *block = block_in(memory, 1);
    if (block)
        remove_block(block);
    free(memory);
}

void *__wrap_realloc(void *memory, size_t bytes) {
    LOCK;
    Block *block = block_in(memory, 1);
    ol_index before = block ? block->size : 0;
    if (block)
        fetch_and_remove(block);
    void *larger = realloc(memory, memory && !bytes ? 0 : padded(bytes));
    if (!larger && bytes)
        noted(memory, before);
    return noted(larger, bytes);
}

int __wrap_munmap(void *start, size_t bytes) {
    int __real_munmap(void *, size_t);
    LOCK;
    for (Block *block; bytes && (block = block_in(start, bytes));)
        fetch_and_remove(block);
    return __real_munmap(start, bytes);
}

void *omp_target_alloc(size_t bytes, int number) {
    return __wrap_malloc(bytes);
}

void omp_target_free(void *memory, int number) {
    __wrap_free(memory);
}
