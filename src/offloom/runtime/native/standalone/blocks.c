/* The blocks of the host's memory, by address. One lock guards all of the runtime's state. */

typedef struct Block {
    char *start; /* first, so that a block is an `ol_buffer` */
    ol_index size;
    const char *name;
    void *guard;
    ol_index place; /* in the arena, or zero */
    Set stale[2];   /* by side, in offsets from the start */
    Set mapped;     /* where the two sides go their own ways */
    struct Mapping *mappings;
    unsigned is_scalar : 1,  /* the host's accesses are not announced */
        may_be_constant : 1, /* so equal bytes are never written */
        is_scratch : 1, is_kept : 1, is_unsent : 1, is_declared : 1,
        is_temporary : 1; /* only a mapping tells of it */
    ol_index member;        /* its place among those of the heap, plus one */
    ol_index heap_epoch;    /* the last write to the heap that its sets reflect */
    ol_index unscanned[2];  /* the offsets between which there may be new pointers */
    ol_index misses;
    unsigned long missed_in;
    uint32_t mapping, name_text; /* for a profile */
} Block;

typedef struct { Block **items; ol_index count, room; } Blocks;

#define WHOLE(block) RANGE(0, (block)->size)

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void *by_address;
static Blocks residents;
static char *lowest = (char *)-1, *highest;
unsigned long offloom_epoch = 1;

static void unlock(int *unused) {
    pthread_mutex_unlock(&lock);
}

/* Until the end of the scope. */
#define LOCK __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

void offloom_fail(const char *format, ...) {
    enum { SOFTWARE_ERROR = 70 };
    va_list values;
    va_start(values, format);
    fflush(0);
    fputs("offloom: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    _Exit(SOFTWARE_ERROR);
}

static void push(Blocks *list, Block *block) {
    if (list->count == list->room)
        list->items = needed(realloc(list->items, (list->room = 2 * list->room + 8) * sizeof block));
    list->items[list->count++] = block;
}

/* From the end, where a block that is about to go most likely is. */
static void drop(Blocks *list, Block *block) {
    for (ol_index index = list->count; index--;)
        if (list->items[index] == block) {
            list->items[index] = list->items[--list->count];
            return;
        }
}

/* Blocks that overlap are equal. */
static int by_range(const void *first, const void *second) {
    const Block *one = first, *other = second;
    return (one->start >= other->start + other->size) - (one->start + one->size <= other->start);
}

static Block *block_in(const volatile void *start, ol_index bytes) {
    Block key;
    key.start = (char *)start, key.size = bytes;
    Block **found = key.start + bytes > lowest && key.start < highest
                        ? tfind(&key, &by_address, by_range)
                        : 0;
    return found ? *found : 0;
}

/* A pointer may also be just past the end, or before the start for indices from 1. */
enum { REACH = 16 };

static Block *block_near(const char *address) {
    Block *block = block_in(address, 1);
    block = block ? block : block_in(address - 1, 1);
    return block ? block : block_in(address, REACH + 1);
}

static void add_block(Block *block) {
    needed(tsearch(block, &by_address, by_range));
    lowest = block->start < lowest ? block->start : lowest;
    highest = block->start + block->size > highest ? block->start + block->size : highest;
}
