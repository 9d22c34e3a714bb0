/* The events of a profile, as `profiling/events.py` reads them, and how to record them.

   A process writes two files: a `Header` and then its events, and its texts, each after its uint32
   number and ended by a zero byte. A mapping is one allocation on a device. */

#include <stdint.h>

enum {
    ALLOCATE = 1,
    RELEASE,
    SEND,
    FETCH,
    LAUNCH, /* followed by the mappings that the kernel takes, as uint32 */
    TOUCH,  /* something other than a kernel's argument reaches the mapping */
    SAMPLE, /* what the host holds of an array that the next kernel takes */
    FORGET, /* the host frees the array */
};

enum {
    HASHED = 1,   /* followed by a uint64 for each block of 1 << shift bytes that it touches */
    UNIFORM = 2,  /* it starts with one value many times over, as unrelated arrays do */
    ON_STACK = 4, /* where another array may have had its address */
    NEEDED = 8,   /* it is used in ways that leave no events */
    OPEN = 16,    /* any kernel may reach it */
    POINTER = 32, /* the runtime's own copy of a device address */
    PRIVATE = 64, /* a kernel's firstprivate data */
    INPUT = 128,  /* of a SAMPLE: the kernel's clause says `to` and no more */
    FILLED = UNIFORM,  /* of a TOUCH: it has only been given zeros */
    WANTED = NEEDED,   /* of a SAMPLE: the kernel's own clause has `to` in it */
    FOR_GOOD = NEEDED, /* of a FORGET: whatever has this address next is another array */
};

typedef struct {
    uint32_t length; /* with what follows it. Zero until the event is complete. */
    uint8_t kind, flags, shift, device;
    uint32_t site, name; /* texts, or zero */
    uint32_t mapping, thread;
    int64_t start, duration; /* in nanoseconds */
    int64_t idle;            /* how long the host has run the program's own code so far */
    uint64_t array;          /* the host address that stands for the whole array */
    uint64_t address, bytes;
    uint64_t target;         /* of a copy: its address on the device */
} Event;

enum { MOST_BLOCKS = 514 };

typedef struct {
    uint64_t process, rank; /* the rank is one more than MPI's, or zero */
    uint64_t own_nanoseconds, has_ended, is_cut_short;
} Header;

/* What the device library calls. Any thread may. */
typedef struct Recorder {
    /* These two enclose the time that a thread spends outside the program's own code. */
    void (*enter)(void);
    void (*leave)(void);
    int64_t (*count_as_own)(int64_t start);
    uint32_t (*new_mapping)(void);
    void (*record)(Event *event, const void *payload, uint32_t bytes);
    /* A copy of `rows` runs of `width` bytes, `pitch` apart, out of an array of `extent` bytes. */
    void (*record_copy)(Event *event, const char *data, uint64_t width, uint64_t rows,
                        uint64_t pitch, uint64_t extent);
    void (*forget)(uint64_t array);
} Recorder;
