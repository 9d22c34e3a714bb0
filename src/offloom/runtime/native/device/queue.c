/* Waiting for the queue without the GIL, seeing Ctrl-C meanwhile, and noticing failed kernels. */

enum { LAST_STATUS, STOP_WORD };

/* Sets the status word ahead of the queue, so that this call's kernels end early. */
static void stop_kernels(Session *session) {
    Channel *channel = session->channel;
    if (!session->launches || !channel->status_is_zero)
        return;
    channel->status_is_zero = 0;
    if (channel->status_on_host)
        __atomic_store_n((int *)channel->status_on_host, -1, __ATOMIC_RELEASE);
    else
        session->device->backend->overtake(session->device, channel->status,
                                           channel->words + STOP_WORD);
}

/* Lets go of the GIL, as anything must before it calls a driver. */
static int is_interrupted(Session *session) {
    Call *call = session->context->call;
    yield_to_python(call);
    if (!call->interrupted)
        return 0;
    stop_kernels(session);
    return session->stopped = 1;
}

/* Comes before anything is added to the queue. */
static int begin_work(Session *session) {
    Device *device = session->device;
    if (is_interrupted(session))
        return 1;
    if (!session->channel) {
        pthread_mutex_lock(&device->lock);
        if ((session->channel = device->channels))
            device->channels = session->channel->next;
        pthread_mutex_unlock(&device->lock);
        if (!session->channel && !(session->channel = calloc(1, sizeof(Channel))))
            return lacks_host_memory(session);
    }
    session->busy = 1;
    return 0;
}

static void return_channel(Session *session) {
    Channel *channel = session->channel;
    if (!channel)
        return;
    for (Stage *stage = channel->stages; stage < channel->stages + STAGES; stage++)
        stage->arrival_count = 0;
    if (session->stopped && session->launches) /* One of them may fail unseen. */
        channel->status_is_zero = 0;
    pthread_mutex_lock(&session->device->lock);
    channel->next = session->device->channels;
    session->device->channels = channel;
    pthread_mutex_unlock(&session->device->lock);
}

static int mark(Session *session, void **marker) {
    return fails(session, session->device->backend->mark(session->device, marker), "waiting");
}

/* An interrupt cuts the wait short, unless work on borrowed memory would be left behind. */
static int await(Session *session, void *marker) {
    ol_index start = nanoseconds();
    int code = PENDING;
    while (code == PENDING) {
        if (is_interrupted(session) && !session->borrows)
            return 1;
        code = session->device->backend->reach(session->device, marker, nanoseconds() - start);
    }
    return fails(session, code, "waiting") || session->context->call->interrupted;
}

/* Asks for the status, which `has_failed` may look at once the queue has come this far. */
static int request_status(Session *session) {
    Channel *channel = session->channel;
    Box box = contiguous_box(TO_HOST, (Side){channel->words}, (Side){channel->status}, sizeof(int));
    session->unchecked_since = 0;
    count_read_back();
    return fails(session, session->device->backend->copy(session->device, &box), "copying");
}

static int has_failed(Session *session) {
    if (!session->channel->words[LAST_STATUS])
        return 0;
    session->channel->status_is_zero = 0;
    return session->stopped = session->failed = 1;
}

/* Whether a kernel may have failed without the host knowing yet. */
static int is_in_doubt(const Session *session) {
    return session->unchecked_since || session->paced == MARKED_AFTER_LOOK;
}

/* The device has done the stage's copies. */
static void empty_stage(Session *session, Stage *stage) {
    for (int index = 0; index < stage->arrival_count && !session->stopped; index++)
        copy_on_host(session->context, stage->arrivals[index]);
    stage->used = stage->marked = stage->arrival_count = 0;
}

/* Waits for all of the session's work, and completes its fetches. */
static int drain(Session *session) {
    if (!session->busy)
        return session->stopped;
    if (is_interrupted(session) && !session->borrows)
        return 1;
    Channel *channel = session->channel;
    int looks = is_in_doubt(session) && !session->stopped;
    if (looks && session->unchecked_since && request_status(session))
        looks = 0;
    if (mark(session, &channel->end_marker) || await(session, channel->end_marker))
        return 1;
    session->busy = session->fetching = 0;
    session->paced = UNMARKED;
    if (looks)
        has_failed(session);
    for (Stage *stage = channel->stages; stage < channel->stages + STAGES; stage++)
        empty_stage(session, stage);
    channel->current = 0;
    return session->stopped || is_interrupted(session);
}

/* Waits for the work before the previous call of this. So the device never runs dry, yet the queue
   stays too short for the driver to block, and a failure ends a long loop soon. */
static int keep_pace(Session *session) {
    Channel *channel = session->channel;
    if (session->paced && await(session, channel->pace_marker))
        return 1;
    if (session->paced == MARKED_AFTER_LOOK && has_failed(session))
        return 1;
    int looks = session->unchecked_since != 0;
    session->paced = looks ? MARKED_AFTER_LOOK : MARKED;
    return (looks && request_status(session)) || mark(session, &channel->pace_marker);
}
