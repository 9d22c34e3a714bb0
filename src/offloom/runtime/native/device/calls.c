/* A call's life: mirroring its arguments, and bringing each up to date where it lives.

   An array that lives on a device is given to the function as a NumPy array over a shadow. If the
   call runs elsewhere, the array is a visitor: it is fetched into the shadow, is then like any
   array of the host's, and is sent home if the function may have written it. */

enum { KEPT_ALIGNMENT = 64, LONGEST_DOUBT = 50000000 };

static const ol_device_services device_services = {serve_fresh, serve_use, serve_enqueue};

static Device *home_of(const Argument *argument) {
    return argument->kind ? argument->kind->home : 0;
}

/* Python must never be handed a phantom, even one over real memory. */
static int replace_phantom(Argument *argument) {
    Array *phantom = argument->buffer.owner;
    Array *plain =
        home_of(argument) ? new_array(phantom) : new_phantom(PyArray_Type, phantom, hold(phantom));
    if (!plain)
        return 1;
    argument->phantom = phantom;
    argument->buffer.owner = plain;
    return 0;
}

/* --- Arguments that overlap share a mirror. --- */

typedef struct { Bounds span; Argument *argument; } Member;

static int by_start(const void *first, const void *second) {
    char *one = ((Member *)first)->span.start, *other = ((Member *)second)->span.start;
    return (one > other) - (one < other);
}

static Mirror *mirror_group(Session *session, const Member *members, int count, char *stop) {
    char *start = stop ? members->span.start : members->argument->buffer.owner->data;
    Mirror *mirror = new_mirror(session, start, stop ? stop - start : 0);
    if (!mirror)
        return 0;
    mirror->read_only = 1;
    mirror->identity = members->argument->identity;
    for (const Member *member = members; member < members + count; member++) {
        Buffer *buffer = &member->argument->buffer;
        buffer->mirror = hold_mirror(mirror);
        mirror->read_only &= !(buffer->owner->flags & WRITEABLE);
        add_elements(session, mirror, buffer->owner);
    }
    return mirror;
}

static int mirror_host_group(Context *context, const Member *members, int count, char *stop) {
    Session *session = context->call->session;
    Mirror *mirror = mirror_group(session, members, count, stop);
    if (mirror && count > 1) /* Their elements may differ in size. */
        mirror->place.offset = (size_t)mirror->host % KEPT_ALIGNMENT;
    return !mirror || start_valid_on(session, mirror, OL_HOST);
}

static int move_to_shadow(Session *session, const Member *members, int count, char *stop) {
    Mirror *mirror = mirror_group(session, members, count, stop);
    if (!mirror || start_valid_on(session, mirror, OL_DEVICE))
        return 1;
    mirror->phantom = members->argument->phantom;
    mirror->address = mirror->host;
    mirror->ready[OL_DEVICE] = 1;
    mirror->place = locate(session, mirror->phantom, mirror->address);
    if (recorder_of(session))
        trace_block(recorder_of(session), block_behind(mirror->phantom), TOUCH, 0);

    Shadow *shadow = 0;
    Object *capsule = new_shadow(mirror->bytes + KEPT_ALIGNMENT, &shadow);
    if (!capsule)
        return stop_with_exception(session, 0);
    mirror->host = shadow->memory + (size_t)mirror->address % KEPT_ALIGNMENT;
    mirror->touched = &shadow->touched;
    for (const Member *member = members; member < members + count; member++) {
        Buffer *buffer = &member->argument->buffer;
        Array *array = buffer->owner;
        array->data = mirror->host + (array->data - mirror->address);
        array->base = hold(capsule);
        member->argument->slot[1].p = buffer->data = array->data;
    }
    Py_DecRef(capsule);
    return 0;
}

static int mirror_resident_group(Context *context, const Member *members, int count, char *stop) {
    Device *home = home_of(members->argument);
    if (home == context->call->version->device)
        return move_to_shadow(context->call->session, members, count, stop);
    Session visit;
    if (!open_session(&visit, context, home) && !move_to_shadow(&visit, members, count, stop))
        refresh_all(&visit, members->argument->buffer.mirror, OL_HOST);
    close_session(&visit);
    take_gil(context->call);
    for (const Member *member = members; member < members + count; member++) {
        member->argument->home = member->argument->buffer.mirror;
        member->argument->buffer.mirror = 0;
    }
    return visit.stopped;
}

/* Of the arguments that live on a device, or else of all that have no mirror yet. */
static int mirror_arguments(Context *context, int resident) {
    Call *call = context->call;
    Member members[call->arguments_end - call->arguments + 1];
    int count = 0;
    EACH_ARGUMENT(argument, call)
        if (resident ? home_of(argument) != 0 : !argument->buffer.mirror)
            members[count++] = (Member){bounds(argument->buffer.owner), argument};
    qsort(members, count, sizeof(Member), by_start);
    for (int first = 0, next; first < count; first = next) {
        char *stop = members[first].span.stop;
        for (next = first + 1; next < count && members[next].span.start < stop; next++)
            if (members[next].span.stop > stop)
                stop = members[next].span.stop;
        if ((resident ? mirror_resident_group : mirror_host_group)(context, members + first,
                                                                   next - first, stop))
            return 1;
    }
    return 0;
}

/* --- The hooks --- */

static int begin_call(Context *context) {
    Call *call = context->call;
    EACH_ARGUMENT(argument, call) {
        argument->phantom = 0;
        argument->identity = (Identity){0};
        argument->buffer.mirror = argument->home = 0;
    }
    EACH_ARGUMENT(argument, call)
        if (argument->kind && argument->kind->resident && replace_phantom(argument)) {
            stop_with(call, take_exception());
            return 1;
        }
    if (claim_arguments(call) || (recorder && trace_call(call)))
        return 1;
    if (call->version->device) {
        if (!(call->session = malloc(sizeof(Session)))) {
            PyErr_NoMemory();
            stop_with(call, take_exception());
            return 1;
        }
        if (open_session(call->session, context, call->version->device))
            return 1;
        context->visible.device = &device_services;
    }
    call->has_begun =
        !mirror_arguments(context, 1) && !(call->session && mirror_arguments(context, 0));
    return !call->has_begun;
}

/* A host loop that Python would never have reached might not end. */
static int poll_device(Context *context) {
    Session *session = context->call->session;
    return is_in_doubt(session) && nanoseconds() - session->unchecked_since > LONGEST_DOUBT &&
           drain(session);
}

static int before_python(Context *context) {
    Session *session = context->call->session;
    return is_in_doubt(session) && drain(session);
}

static int share_mirror(Buffer *buffer, Bounds span, const Buffer *other) {
    Mirror *mirror = other->mirror;
    if (!mirror || !mirror->ready[OL_HOST] || span.start < mirror->host ||
        span.stop > mirror->host + mirror->bytes)
        return 0;
    buffer->mirror = hold_mirror(mirror);
    return 1;
}

/* What Python hands back may be a view of what it was given. */
static int adopt_result(Context *context, Buffer *buffer) {
    Bounds span = bounds(buffer->owner);
    EACH_ARGUMENT(argument, context->call)
        if (share_mirror(buffer, span, &argument->buffer))
            return 0;
    for (const Buffer *other = context->live; other; other = other->next)
        if (share_mirror(buffer, span, other))
            return 0;
    return !mirror_of(context->call->session, buffer);
}

static void discard_mirror(Context *context, Buffer *buffer) {
    release_mirror(context->call->session, buffer->mirror);
    buffer->mirror = 0;
}

static void update_arguments(Session *session) {
    EACH_ARGUMENT(argument, session->context->call) {
        Mirror *mirror = argument->buffer.mirror;
        if (refresh_all(session, mirror, mirror->phantom ? OL_DEVICE : OL_HOST))
            return;
    }
    if (session->fetching || is_in_doubt(session))
        drain(session);
}

static int send_home(Context *context, Argument *argument) {
    Session visit;
    if (!open_session(&visit, context, home_of(argument))) {
        visit.borrows = 1; /* It may be another library's. */
        if (!use_array(&visit, argument->home, argument->buffer.owner, OL_HOST, OL_WRITE))
            refresh_all(&visit, argument->home, OL_DEVICE);
    }
    close_session(&visit);
    return visit.stopped;
}

/* Returns the status that the function ends with: a failed kernel's outcome replaces its own. */
static int settle_call(Context *context, int status) {
    Call *call = context->call;
    Session *session = call->session;
    if (call->error) {
        take_gil(call);
        call->interrupted |= !PyType_IsSubtype(call->error->type, PyExc_Exception);
    }
    if (!call->has_begun || call->interrupted)
        return status;
    if (session && !session->stopped)
        update_arguments(session);
    if (session && session->stopped)
        return session->failed ? read_failure(session) : OL_STOPPED;
    if (status != OL_DECLINED && status != OL_AGAIN)
        EACH_ARGUMENT(argument, call)
            if (argument->home && argument->kind->written && send_home(context, argument))
                break;
    return status;
}

static void end_call(Context *context) {
    Call *call = context->call;
    EACH_ARGUMENT(argument, call) {
        release_mirror(call->session, argument->buffer.mirror);
        release_mirror(0, argument->home);
    }
    if (call->session)
        close_session(call->session);
    free(call->session);
    take_gil(call);
    give_up_claims(call);
    EACH_ARGUMENT(argument, call)
        Py_DecRef((Object *)argument->phantom);
    end_tracing(call);
}

const DeviceHooks offloom_hooks = {
    begin_call,   poll_device,    before_python, build_array,
    adopt_result, discard_mirror, settle_call,   end_call,
};
