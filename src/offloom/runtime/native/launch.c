/* Running the parts of a launch on threads. */

#ifdef _OPENMP
int omp_get_thread_num(void);
int omp_get_num_threads(void);
int omp_pause_resource_all(int);
enum { THREADED = 1, SOFT_PAUSE = 1 };
#else
enum { THREADED = 0 };
#endif

const int offloom_threaded = THREADED;

/* libgomp hangs in a forked child unless its threads were ended before the fork. */
void offloom_before_fork(void) {
#ifdef _OPENMP
    omp_pause_resource_all(SOFT_PAUSE);
#endif
}

static void serve_give(ol_context *visible, ol_buffer *buffer) {
    Launch *launch = ((Context *)visible)->launch;
    if (!buffer)
        return;
    if (!launch) { /* A single part runs in the caller's own context. */
        serve_retain(visible, buffer);
        return;
    }
    while (__atomic_test_and_set(&launch->is_giving, __ATOMIC_ACQUIRE))
        sched_yield();
    delist((Buffer *)buffer);
    enlist(launch->parent, (Buffer *)buffer);
    __atomic_clear(&launch->is_giving, __ATOMIC_RELEASE);
}

/* Only the first failure is reported. Its values may be arrays, so its buffers move too. */
static void report_failure(Context *context, int status) {
    Launch *launch = context->launch;
    int expected = OL_DONE;
    if (!__atomic_compare_exchange_n(&launch->status, &expected, status, 0, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE))
        return;
    __builtin_memcpy(launch->parent->visible.out, context->visible.out,
                     context->call->version->out_slots * sizeof(ol_value));
    while (context->live)
        serve_give(&context->visible, (ol_buffer *)context->live);
}

static void run_parts(Launch *launch, ol_index thread, ol_index team) {
    Context *parent = launch->parent;
    ol_value out[parent->call->version->out_slots + 1];
    Context context = {
        .visible = {parent->visible.services, 0, out, FUEL, 1},
        .call = parent->call,
        .launch = launch,
        .on_calling_thread = parent->on_calling_thread && thread == 0,
    };
    /* A thread's first part is fixed, so that it finds that data in its cache the next time. */
    ol_index part = thread;
    while (part < launch->parts && !must_stop(&context)) {
        int status = launch->task(&context.visible, launch->captured, part);
        if (status != OL_DONE)
            report_failure(&context, status);
        discard_all(&context);
        if (launch->parts <= team)
            break;
        part = team + __atomic_fetch_add(&launch->next_part, 1, __ATOMIC_RELAXED);
    }
    free_spares(&context);
}

#ifdef _OPENMP
enum { SPINS = 2000, YIELDS = 10000, NAP = 100000 };

/* OpenMP's own barrier would be deaf to Ctrl-C. */
static void await_others(Launch *launch, ol_index others) {
    for (ol_index round = 0; LOAD(launch->finished_threads) < others; round++) {
        if (round < SPINS) {
#if defined __x86_64__
            __builtin_ia32_pause();
#elif defined __aarch64__
            __asm__ volatile("yield");
#endif
            continue;
        }
        if (round < SPINS + YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, NAP}, 0);
        yield_to_python(launch->parent->call);
    }
}

/* While another program or library holds a core, every launch waits for a thread that is not
   running. After such a wait, the calling thread does brief tasks alone for a while. */
enum { BRIEF = 500000, LONG_WAIT = 500000, LONGEST_PAUSE = 40000000 }; /* in nanoseconds */
enum { PATIENCE = 8, TASKS = 64 };
static ol_task *brief_tasks[TASKS];
static ol_index alone_until;

/* Gives the time that the calling thread worked. */
static ol_index run_on_team(Launch *launch) {
    ol_index own = 0;
    /* Always the whole team: libgomp ends the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(launch->parent->visible.threads)
    {
        int thread = omp_get_thread_num(), team = omp_get_num_threads();
        ol_index start = thread == 0 ? nanoseconds() : 0;
        run_parts(launch, thread, team);
        if (thread == 0) {
            own = nanoseconds() - start;
            await_others(launch, (launch->parts < team ? launch->parts : team) - 1);
        } else if (thread < launch->parts)
            __atomic_fetch_add(&launch->finished_threads, 1, __ATOMIC_RELEASE);
    }
    return own;
}

static void run_where_best(Launch *launch) {
    ol_task **known = &brief_tasks[(size_t)launch->task / 16 % TASKS];
    ol_index start = nanoseconds(), work;
    if (start < LOAD(alone_until) && LOAD(*known) == launch->task) {
        run_parts(launch, 0, 1);
        work = nanoseconds() - start;
    } else {
        work = run_on_team(launch) * launch->parent->visible.threads;
        ol_index end = nanoseconds(), lost = end - start - work;
        ol_index pause = lost < LONGEST_PAUSE / PATIENCE ? lost * PATIENCE : LONGEST_PAUSE;
        if (work < BRIEF && lost > LONG_WAIT)
            __atomic_store_n(&alone_until, end + pause, __ATOMIC_RELAXED);
    }
    __atomic_store_n(known, work < BRIEF ? launch->task : 0, __ATOMIC_RELAXED);
}
#endif

static int serve_launch(ol_context *visible, ol_task *task, const void *captured, ol_index parts) {
    Context *context = (Context *)visible;
    Launch launch = {context, task, captured, parts, OL_DONE};
    if (context->on_calling_thread)
        yield_to_python(context->call);
#ifdef _OPENMP
    if (visible->threads > 1 && parts > 1)
        run_where_best(&launch);
    else
#endif
        run_parts(&launch, 0, 1);
    return launch.status == OL_DONE && must_stop(context) ? OL_STOPPED : launch.status;
}
