/* What a driver must do. All work goes to one in-order queue for each device. */

typedef struct Device Device;

enum { TO_HOST = OL_HOST, TO_DEVICE = OL_DEVICE, ON_DEVICE };

/* `memory` is a host address, or a driver's handle. */
typedef struct { void *memory; ol_index offset, pitch[2]; } Side;

/* A copy of `count[1]` planes, each of `count[0]` rows of `width` bytes. */
typedef struct {
    int direction;
    ol_index width, count[2];
    Side to, from;
} Box;

typedef struct {
    void *kernel;
    ol_index groups, lanes_x, lanes_y, count;
    void **values;
    size_t *sizes;
} KernelCall;

/* Functions return zero, one of these, or the driver's own error code. Any thread may call them. */
enum { PENDING = 1 << 20, NO_ROOM, TOO_INTRICATE };

typedef struct {
    int has_addresses; /* its handles are addresses, apart from all of the host's */
    /* Returns the name of a function that the driver lacks, or null. */
    const char *(*bind)(void *library);
    /* Uses the memory at `host`, if that is not null. May return NO_ROOM. */
    int (*allocate)(Device *device, ol_index bytes, void *host, int read_only, void **memory);
    /* Work that is in the queue may still use the memory. */
    void (*free)(Device *device, void *memory);
    /* Host memory that copies can use without holding up the host. It is never freed. */
    int (*pin)(Device *device, ol_index bytes, void **host);
    /* `bytes` is a multiple of 4. */
    int (*zero)(Device *device, void *memory, ol_index bytes);
    /* The box is regular, as `boxes.c` has it. One of several rows may be TOO_INTRICATE. */
    int (*copy)(Device *device, const Box *box);
    int (*launch)(Device *device, const KernelCall *call);
    /* Moves a marker, which is null at first, to the end of the queue. */
    int (*mark)(Device *device, void **marker);
    /* May return PENDING, within a few milliseconds. `waited` is in nanoseconds. */
    int (*reach)(Device *device, void *marker, ol_index waited);
    /* Stores a pinned int32 at the start of `memory` now, ahead of the queue. */
    int (*overtake)(Device *device, void *memory, const int *word);
} Backend;

/* As `device.py` lays it out. */
typedef struct {
    Object *owner; /* words the errors */
    Object *phantom_type;
    void *library, *context, *queue, *side_queue;
    ol_index unified;       /* its memory is the host's */
    ol_index shares_memory; /* kernels use the host's arrays in place */
    ol_index capacity, most_kept, most_groups;
} Description;

struct Device {
    Description is;
    const Backend *backend;
    int generation;            /* how many forks lay behind the process that opened it */
    pthread_mutex_t launching; /* the backend's; never taken with the GIL */
    pthread_mutex_t lock;      /* of what follows; never held across a call to the driver */
    struct Block *kept;
    ol_index kept_bytes, kept_count, held_bytes;
    struct Channel *channels;
    int number; /* among those that have been opened */
};

/* A backend lists its driver's functions as X(result, name, parameters). */
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
