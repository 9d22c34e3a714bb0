/* What exists while compiled code runs. */

typedef struct Context Context;

typedef struct Buffer {
    void *data;
    Context *context; /* null for an argument */
    Array *owner;     /* the array that keeps `data` alive, once Python knows of it */
    void *block;      /* what to free */
    ol_index bytes;
    int references;
    int given; /* the block, with this header, now belongs to `owner` */
    struct Buffer *next, **link;
} Buffer;

/* One call from Python. */
typedef struct {
    const Version *version;
    Object **registers;
    void *thread_state;   /* set while the calling thread has let go of the GIL */
    ol_index signals_due; /* in nanoseconds */
    Object *error;        /* a Python exception, which stops every thread */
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
} Launch;

struct Context {
    ol_context visible;
    Call *call;
    Launch *launch; /* null outside tasks */
    int on_calling_thread;
    Buffer *live, *spare;
};

/* Objects that Python hands over once. */
static Object *missing, *refused, *declined, *wrapper_type, *py_func_name;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

static Object *hold(void *object) {
    Py_IncRef(object);
    return object;
}

static Object *call_with(Object *function, Object *argument) {
    return PyObject_Vectorcall(function, &argument, 1, 0);
}
