/* The services of `offloom.h` for `--device cpu`, whose regions use the host's memory in place. */

int omp_get_thread_num(void);

typedef struct { ol_buffer visible; ol_index references; } Buffer;

static ol_buffer *allocate_on_host(ol_context *context, ol_index bytes, int zeroed) {
    enum { LINE = 64 };
    Buffer *buffer;
    if (bytes < 0 || posix_memalign((void **)&buffer, LINE, LINE + bytes))
        return 0;
    *buffer = (Buffer){{(char *)buffer + LINE}, 1};
    memset(buffer->visible.data, 0, zeroed ? bytes : 0);
    return &buffer->visible;
}

static void retain_on_host(ol_context *context, ol_buffer *buffer) {
    if (buffer)
        __atomic_fetch_add(&((Buffer *)buffer)->references, 1, __ATOMIC_RELAXED);
}

static void release_on_host(ol_context *context, ol_buffer *buffer) {
    if (buffer && !__atomic_sub_fetch(&((Buffer *)buffer)->references, 1, __ATOMIC_ACQ_REL))
        free(buffer);
}

/* A thread's first part is fixed, so that it finds that data in its cache the next time. */
static int launch_on_host(ol_context *context, ol_task *task, const void *captured, ol_index parts) {
    ol_index taken = 0;
    int outcome = OL_DONE, omp_get_num_threads(void);
#pragma omp parallel num_threads(context->threads)
    {
        ol_value out[offloom_out_slots + 1];
        ol_context own = {context->services, 0, out, ENDLESS, 1};
        ol_index team = omp_get_num_threads();
        for (ol_index part = omp_get_thread_num(); part < parts;) {
            int status = task(&own, captured, part);
            if (status != OL_DONE)
                __atomic_store_n(&outcome, status, __ATOMIC_RELAXED);
            part = parts <= team ? parts : team + __atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED);
        }
    }
    return outcome;
}

static int serve_poll(ol_context *context) {
    context->fuel = ENDLESS;
    return 0;
}

static const ol_services host_services = {allocate_on_host, retain_on_host, release_on_host,
                                          launch_on_host, serve_poll};
