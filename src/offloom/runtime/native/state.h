/* What exists while compiled code runs. */

typedef struct Context Context;

typedef struct Buffer {
    void *data;
    Context *context; /* null for an argument */
    Array *owner;     /* the array that keeps `data` alive, once Python knows of it */
    void *block;      /* what to free */
    ol_index bytes, room;
    int references;
    int given; /* the block, with this header, now belongs to `owner` */
    struct Buffer *next, **link;
    struct Mirror *mirror;
} Buffer;

/* What a profile calls an array, and what it adds to the array's addresses. */
typedef struct { ol_index name, array, offset; } Identity;

/* An array that a step passes. */
typedef struct {
    Buffer buffer;
    ol_value *slot;
    const ArrayKind *kind; /* null for the items of a list */
    Object *source;        /* what the step reached */
    /* The device library's: */
    Array *phantom;
    struct Mirror *home; /* on the device where it lives, if the call runs on another */
    char *claim[2];      /* the bounds of what the call may write */
    Identity identity;
} Argument;

/* One call from Python. */
typedef struct Call {
    const Version *version;
    Object **registers;
    Argument *arguments, *arguments_end;
    void *thread_state;   /* set while the calling thread has let go of the GIL */
    ol_index signals_due; /* in nanoseconds */
    Object *error;        /* a Python exception, which stops every thread */
    int interrupted;      /* a signal handler raised, so nothing should be waited for */
    /* The device library's: */
    struct Session *session;
    int has_begun;
    unsigned long thread;
    struct Call *next_claimant;
    const struct Recorder *recorder; /* null unless a profile is being recorded */
    ol_index site, own_name;         /* its texts for the caller, and for arrays that it makes */
} Call;

typedef struct {
    Context *parent;
    ol_task *task;
    const void *captured;
    ol_index parts;
    int status; /* of the first part that failed */
    /* Apart from the rest, which is only read while all goes well. */
    _Alignas(64) ol_index next_part;
    ol_index finished_threads;
    char is_giving; /* locks the parent's list of buffers */
} Launch;

struct Context {
    ol_context visible;
    Call *call;
    Launch *launch; /* null outside tasks */
    int on_calling_thread;
    Buffer *live, *spare;
};

/* Builds the object of one outcome. */
typedef struct {
    Context *context;
    int running; /* the function is still running, so memory that no buffer owns is valid */
    Object *views, *residents; /* lists of those built so far, made when first needed */
} Builder;

typedef Array *HostArrayBuilder(Builder *builder, Buffer *buffer, const Array *wanted);

/* Where the device library joins a call; `device/calls.c` says what each does. They may let go of
   the GIL, except those that take or give Python objects. Nonzero means that the call must stop. */
typedef struct DeviceHooks {
    int (*begin)(Context *context);
    int (*poll)(Context *context);
    int (*before_python)(Context *context);
    Object *(*build_array)(Builder *, Buffer *, Array *wanted, int resident, HostArrayBuilder *);
    int (*adopt_result)(Context *context, Buffer *buffer);
    void (*discard)(Context *context, Buffer *buffer);
    int (*settle)(Context *context, int status);
    void (*end)(Context *context);
} DeviceHooks;

/* Objects that Python hands over once. */
static Object *missing, *refused, *declined, *wrapper_type, *callee_name;
static Object *array_type, *phantom_name, *unwrap;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

static Object *hold(void *object) {
    Py_IncRef(object);
    return object;
}

static Object *call_with(Object *function, Object *argument) {
    return PyObject_Vectorcall(function, &argument, 1, 0);
}
