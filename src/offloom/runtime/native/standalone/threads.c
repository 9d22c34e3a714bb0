/* The services of `offloom.h` for the CPU, without Python. OpenMP is optional. */

typedef struct Context Context;

/* It lies behind its data, which can thus be handed to a caller to free. */
typedef struct Buffer {
    void *data;
    Context *context; /* null for an argument */
    ol_index bytes, references;
    struct Buffer *next, **link;
    struct Mirror *mirror;
} Buffer;

struct Context {
    ol_context visible;
    Context *parent; /* null outside launches */
    Buffer *live;
};

#include "../references.c"

static ol_buffer *serve_allocate(ol_context *context, ol_index bytes, int zeroed) {
    enum { LINE = 64 };
    if (bytes < 0 || (unsigned long long)bytes > (size_t)-1 / 2)
        return 0;
    size_t room = ((size_t)bytes + LINE - 1) / LINE * LINE;
    char *data = OFFLOOM_ALLOCATE(room + LINE);
    if (!data)
        return 0;
    Buffer *buffer = (Buffer *)(data + room);
    *buffer = (Buffer){.data = data, .bytes = bytes};
    __builtin_memset(data, 0, zeroed ? bytes : 0);
    enlist((Context *)context, buffer);
    return (ol_buffer *)buffer;
}

static void (*drop_mirror)(Buffer *buffer);

static void discard(Context *context, Buffer *buffer) {
    delist(buffer);
    if (buffer->mirror)
        drop_mirror(buffer);
    OFFLOOM_FREE(buffer->data);
}

static void serve_give(ol_context *visible, ol_buffer *buffer) {
    Context *parent = ((Context *)visible)->parent;
    if (!buffer || !parent) {
        serve_retain(visible, buffer);
        return;
    }
#ifdef _OPENMP
#pragma omp critical(offloom_give)
#endif
    {
        delist((Buffer *)buffer);
        enlist(parent, (Buffer *)buffer);
    }
}

#ifdef _OPENMP
int omp_get_thread_num(void), omp_get_num_threads(void), omp_get_max_threads(void);
int omp_in_parallel(void);
#endif

static int serve_launch(ol_context *context, ol_task *task, const void *captured, ol_index parts) {
    int outcome = OL_DONE;
#ifdef _OPENMP
    ol_index taken = 0;
#pragma omp parallel num_threads(context->threads)
#endif
    {
        ol_value out[offloom_out_slots + 1];
        Context own = {{context->services, 0, out, __INT64_MAX__, 1}, (Context *)context, 0};
#ifdef _OPENMP
        /* A thread's first part is fixed, so that it finds that data in its cache the next time. */
        ol_index team = omp_get_num_threads();
        for (ol_index part = omp_get_thread_num(); part < parts;
             part = parts <= team ? parts : team + __atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED)) {
#else
        for (ol_index part = 0; part < parts; part++) {
#endif
            if (__atomic_load_n(&outcome, __ATOMIC_RELAXED) != OL_DONE)
                break;
            int status = task(&own.visible, captured, part), expected = OL_DONE;
            if (status != OL_DONE && __atomic_compare_exchange_n(&outcome, &expected, status, 0,
                                                                 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                __builtin_memcpy(context->out, out, offloom_out_slots * sizeof *out);
            discard_all(&own);
        }
    }
    return outcome;
}

static int serve_poll(ol_context *context) {
    context->fuel = __INT64_MAX__;
    return 0;
}

static Context host_context(ol_value *out) {
    static const ol_services services = {serve_allocate, serve_retain, serve_release, serve_launch,
                                         serve_poll,     0,            serve_give};
    Context context = {{&services, 0, out, __INT64_MAX__, 1}, 0, 0};
#ifdef _OPENMP
    context.visible.threads = omp_in_parallel() ? 1 : omp_get_max_threads();
#endif
    return context;
}
