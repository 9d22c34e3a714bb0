/* The test double's streams and events. Each stream has a thread, which puts work off until
   somebody asks for it or it has waited long, so that a missing synchronisation reliably shows. */
#include "driver.h"
#include <fenv.h>
#include <signal.h>
#include <time.h>

enum { NON_BLOCKING = 1, DISABLE_TIMING = 2, QUEUE_LENGTH = 1024 };
static const double PATIENCE_SECONDS = 0.1;

/* The moment when a stream has done that many pieces of work. */
typedef struct { Stream *stream; u64 done; } Mark;
typedef struct { void (*run)(void *); void *argument; Mark after; double due; } Work;

struct Stream {
    Handle handle;
    unsigned flags;
    u64 queued, wanted, done;
    Work *queue;
    pthread_cond_t wake;
    Stream *next;
};

typedef struct { Handle handle; unsigned flags; Mark mark; double time; } Event;

static Stream *streams;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static Mark end_of(Stream *stream) { return (Mark){stream, stream->queued}; }

/* Asking is what sets the work going. */
static bool reached(Mark mark) {
    if (!mark.stream || mark.stream->done >= mark.done) return true;
    if (mark.stream->wanted < mark.done) {
        mark.stream->wanted = mark.done;
        pthread_cond_signal(&mark.stream->wake);
    }
    return false;
}

static void await(Mark mark) {
    while (!reached(mark)) pthread_cond_wait(&progress, &lock);
}

static void *serve(void *argument) {
    Stream *stream = argument;
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&lock);
    while (stream->handle.kind == STREAM || stream->done < stream->queued) {
        Work work = stream->queue[stream->done % QUEUE_LENGTH];
        if (stream->done == stream->queued) {
            pthread_cond_wait(&stream->wake, &lock);
        } else if (stream->done >= stream->wanted && now() < work.due) {
            struct timespec due = {work.due, (work.due - (time_t)work.due) * 1e9};
            pthread_cond_timedwait(&stream->wake, &lock, &due);
        } else {
            await(work.after);
            pthread_mutex_unlock(&lock);
            if (work.run && !stream->handle.context->error) work.run(work.argument);
            free(work.argument);
            pthread_mutex_lock(&lock);
            stream->done++;
            pthread_cond_broadcast(&progress);
        }
    }
    free(stream->queue);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static Stream *new_stream(unsigned flags) {
    Stream *stream = malloc(sizeof *stream);
    *stream = (Stream){new_handle(STREAM, current()), flags, .wake = PTHREAD_COND_INITIALIZER,
                       .queue = calloc(QUEUE_LENGTH, sizeof(Work)), .next = streams};
    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, stream)) abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return streams = stream;
}

/* A full queue blocks the caller, as the real one does. */
static void append(Stream *stream, Work work) {
    while (stream->queued - stream->done == QUEUE_LENGTH) await((Mark){stream, stream->done + 1});
    work.due = now() + PATIENCE_SECONDS;
    stream->queue[stream->queued % QUEUE_LENGTH] = work;
    if (stream->queued++ == stream->done) pthread_cond_signal(&stream->wake);
}

/* The legacy default stream and the blocking streams of its context wait for each other. */
static void follow_implicit_order(Stream *stream) {
    Context *context = stream->handle.context;
    for (Stream *other = streams; other; other = other->next)
        if (other->handle.context == context && other->done < other->queued &&
            !((stream->flags | other->flags) & NON_BLOCKING) &&
            (stream == context->legacy) != (other == context->legacy))
            append(stream, (Work){.after = end_of(other)});
}

void enqueue(Stream *stream, void (*run)(void *), void *argument) {
    follow_implicit_order(stream);
    append(stream, (Work){run, argument});
}

/* Null and 1 name the legacy stream. So here does 2, the calling thread's own. */
static int find_stream(Stream **stream) {
    if ((uintptr_t)*stream > 2) return check_handle(*stream, STREAM);
    TRY(check_context());
    if (!current()->legacy) current()->legacy = new_stream(0);
    *stream = current()->legacy;
    return SUCCESS;
}

int resolve_stream(Stream **stream) {
    TRY(find_stream(stream));
    if ((*stream)->handle.context == current()) return SUCCESS;
    return refuse(INVALID_HANDLE, "the stream belongs to another context");
}

int finish_stream(Stream *stream) {
    if (stream == stream->handle.context->legacy) follow_implicit_order(stream);
    await(end_of(stream));
    return stream->handle.context->error;
}

int finish_context(Context *context) {
    for (Stream *stream = streams; stream; stream = stream->next)
        if (!context || stream->handle.context == context) await(end_of(stream));
    return context ? context->error : SUCCESS;
}

static int query(Mark mark, Context *context) {
    return context->error ? context->error : reached(mark) ? SUCCESS : NOT_READY;
}

API cuStreamCreate(Stream **stream, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags > NON_BLOCKING) return refuse(INVALID_VALUE, "unknown flags");
    *stream = new_stream(flags);
    return SUCCESS;
}

API cuStreamCreateWithPriority(Stream **stream, unsigned flags, int priority) {
    return cuStreamCreate(stream, flags);
}

API cuStreamDestroy_v2(Stream *stream) {
    ENTER(NEEDS_INIT);
    TRY(check_handle((uintptr_t)stream > 2 ? stream : NULL, STREAM));
    stream->handle.kind = DESTROYED;
    pthread_cond_signal(&stream->wake);
    return SUCCESS;
}

API cuStreamGetFlags(Stream *stream, unsigned *flags) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    *flags = stream->flags;
    return SUCCESS;
}

API cuStreamGetCtx(Stream *stream, Context **context) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    *context = stream->handle.context;
    return SUCCESS;
}

API cuStreamGetCtx_v2(Stream *stream, Context **context, void **green_context) {
    if (green_context) *green_context = NULL;
    return cuStreamGetCtx(stream, context);
}

API cuStreamSynchronize(Stream *stream) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    return finish_stream(stream);
}

API cuStreamQuery(Stream *stream) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    return query(end_of(stream), stream->handle.context);
}

API cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    TRY(check_handle(event, EVENT));
    append(stream, (Work){.after = event->mark});
    return stream->handle.context->error;
}

typedef struct { void (*function)(void *); void *argument; } Callback;

static void call_back(void *argument) {
    Callback *callback = argument;
    callback->function(callback->argument);
}

static void enqueue_callback(Stream *stream, void (*function)(void *), void *argument) {
    Callback *callback = malloc(sizeof *callback);
    *callback = (Callback){function, argument};
    enqueue(stream, call_back, callback);
}

API cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *argument) {
    ENTER(NEEDS_CONTEXT);
    TRY(resolve_stream(&stream));
    enqueue_callback(stream, function, argument);
    return SUCCESS;
}

/* For the double of cuBLAS, whose work is counted under its own name. */
API double_enqueue(const char *call, Stream *stream, void (*run)(void *), void *argument) {
    __attribute__((cleanup(leave))) int error = enter(call, NEEDS_CONTEXT);
    TRY(error);
    TRY(resolve_stream(&stream));
    enqueue(stream, run, argument);
    return SUCCESS;
}

API cuEventCreate(Event **event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    *event = malloc(sizeof **event);
    **event = (Event){new_handle(EVENT, current()), flags};
    return SUCCESS;
}

API cuEventDestroy_v2(Event *event) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(event, EVENT));
    event->handle.kind = DESTROYED;
    return SUCCESS;
}

static void stamp(void *event) { ((Event *)event)->time = now(); }

API cuEventRecord(Event *event, Stream *stream) {
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    TRY(check_handle(event, EVENT));
    if (event->handle.context != stream->handle.context)
        return refuse(INVALID_HANDLE, "the event and the stream belong to different contexts");
    enqueue_callback(stream, stamp, event);
    event->mark = end_of(stream);
    return stream->handle.context->error;
}

API cuEventQuery(Event *event) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(event, EVENT));
    return query(event->mark, event->handle.context);
}

API cuEventSynchronize(Event *event) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(event, EVENT));
    await(event->mark);
    return event->handle.context->error;
}

API cuEventElapsedTime_v2(float *milliseconds, Event *start, Event *end) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(start, EVENT));
    TRY(check_handle(end, EVENT));
    if (!start->mark.stream || !end->mark.stream || (start->flags | end->flags) & DISABLE_TIMING)
        return refuse(INVALID_HANDLE, "an event was not recorded, or keeps no time");
    TRY(query(start->mark, start->handle.context));
    TRY(query(end->mark, end->handle.context));
    *milliseconds = (end->time - start->time) * 1e3;
    return SUCCESS;
}

API cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
