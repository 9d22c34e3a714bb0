/* What one call has of one device. */

enum { STAGES = 4, STAGE_BYTES = 4 << 20, MOST_ARRIVALS = 64 };

/* Pinned memory that copies pass through, so that none in flight ever involves the user's. */
typedef struct {
    char *memory;
    ol_index used;
    void *marker;
    int marked; /* the marker follows all copies that use this stage */
    int arrival_count;
    Box arrivals[MOST_ARRIVALS]; /* the host's part of fetches, to be done after the device's */
} Stage;

/* What calls need and is slow to make. It serves one at a time, so none of this takes a lock. */
typedef struct Channel {
    Stage stages[STAGES];
    int current;
    void *status, *status_on_host;
    ol_index status_bytes;
    int status_is_zero;
    int *words; /* pinned: the status as last read, and the word that stops kernels */
    void *end_marker, *pace_marker;
    struct Channel *next;
} Channel;

typedef struct Session {
    Context *context;
    Device *device;
    Channel *channel;     /* null until the queue is first used */
    struct Block *spares; /* released by this call */
    int spare_count;
    int busy;     /* some of its work may be unfinished */
    int fetching; /* and the host is waiting for data */
    int borrows;  /* its work uses memory that others may free once the call is over */
    int stopped;  /* by an error, an interrupt, or a kernel that has `failed` */
    int failed;
    ol_index launches;
    enum { UNMARKED, MARKED, MARKED_AFTER_LOOK } paced; /* whether `pace_marker` is in the queue */
    ol_index unchecked_since; /* the time of the first launch that may have failed unseen, or 0 */
    Set wanted, part, scratch;
    Event last_launch; /* not recorded yet */
} Session;

#define EACH_ARGUMENT(argument, call)                                                             \
    for (Argument *argument = (call)->arguments; argument < (call)->arguments_end; argument++)

/* Copies of single numbers, which are not among a profile's events. */
ol_index offloom_read_backs;

static void count_read_back(void) {
    __atomic_fetch_add(&offloom_read_backs, 1, __ATOMIC_RELAXED);
}

static int forks;

/* A driver's threads and mappings do not survive a fork, so a child may not call it at all. */
static int is_lost(const Device *device) {
    return device->generation != forks;
}

static ol_index round_up(ol_index value, ol_index unit) {
    return (value + unit - 1) / unit * unit;
}

/* --- Stopping. These return 1, like every function that fails, and hold the GIL afterwards. --- */

static int stop_with_exception(Session *session, Object *exception) {
    stop_with(session->context->call, exception ? exception : take_exception());
    return session->stopped = 1;
}

/* `method` is one of those in `device.py` that word an error. */
#define STOP(session, method, ...)                                                                \
    (take_gil((session)->context->call),                                                          \
     stop_with_exception(session,                                                                 \
                         PyObject_CallMethod((session)->device->is.owner, method, __VA_ARGS__)))

static int lacks_host_memory(Session *session) {
    take_gil(session->context->call);
    return stop_with_exception(session, PyErr_NoMemory());
}

/* Takes what a backend returned. */
static int fails(Session *session, int code, const char *task) {
    return code && STOP(session, "driver_error", "si", task, code);
}

static int allocation_fails(Session *session, int code, ol_index bytes) {
    if (code == NO_ROOM)
        return STOP(session, "memory_error", "LL", bytes, LOAD(session->device->held_bytes));
    return fails(session, code, "allocating memory");
}
