/* The events of a profile. While one is recorded, each transfer is waited for, to time it.

   Python may turn it off at any moment, so a call keeps the recorder that it began with. */

static const Recorder *recorder;
static Object *callers; /* see `callers.py` */

/* Either both are null, or neither. */
void offloom_trace(const Recorder *next_recorder, Object *next_callers) {
    Py_DecRef(callers);
    recorder = next_recorder;
    callers = next_recorder ? hold(next_callers) : 0;
}

static const Recorder *recorder_of(const Session *session) {
    return session->context->call->recorder;
}

static Event event_of(const Session *session, int kind, const Identity *identity) {
    return (Event){.kind = kind, .device = session->device->number, .name = identity->name,
                   .site = session->context->call->site, .array = identity->array};
}

/* --- Asking Python. These need the GIL. --- */

static ol_index number_at(Object *list, ol_index index) {
    return PyLong_AsUnsignedLongLongMask(PyList_GetItem(list, index));
}

/* Takes the reference to `arguments`. The answer describes the call, and then `count` arrays. */
static int begin_tracing(Call *call, const char *method, Object *arguments, Identity **arrays,
                         int count) {
    const Recorder *own = recorder;
    if (!own) {
        Py_DecRef(arguments);
        return 0;
    }
    own->enter();
    ol_index start = nanoseconds();
    Object *function = arguments ? PyObject_GetAttrString(callers, method) : 0;
    Object *answer = function ? PyObject_CallObject(function, arguments) : 0;
    Py_DecRef(function);
    Py_DecRef(arguments);
    own->count_as_own(start);
    call->recorder = own;
    if (!answer) {
        stop_with(call, take_exception());
        return 1;
    }
    call->site = number_at(answer, 0);
    call->own_name = number_at(answer, 1);
    for (int index = 0, at = 2; index < count; index++, at += 3)
        *arrays[index] =
            (Identity){number_at(answer, at), number_at(answer, at + 1), number_at(answer, at + 2)};
    Py_DecRef(answer);
    return 0;
}

static Object *key_of(const Call *call, const Argument *argument) {
    for (ol_index index = 0; index < call->version->step_count; index++) {
        const Step *step = call->version->steps + index;
        if (call->registers[index] != argument->source)
            continue;
        while (step->route == ITEM) /* An item goes by the name of its tuple. */
            step = call->version->steps + step->source;
        if (step->route == ARGUMENT)
            return PyLong_FromLongLong(step->position);
        if (step->route == GLOBAL || step->route == ATTRIBUTE)
            return hold(step->key);
    }
    return hold(&_Py_NoneStruct);
}

static int trace_call(Call *call) {
    int count = call->arguments_end - call->arguments;
    Identity *identities[count + 1];
    const Device *device = call->version->device;
    Object *arguments = PyTuple_New(count + 2);
    if (arguments) {
        PyTuple_SetItem(arguments, 0, hold(device ? device->is.owner : &_Py_NoneStruct));
        PyTuple_SetItem(arguments, 1, hold(call->registers[0]));
    }
    for (int index = 0; arguments && index < count; index++) {
        Argument *argument = call->arguments + index;
        Array *array = argument->phantom ? argument->phantom : argument->buffer.owner;
        identities[index] = &argument->identity;
        PyTuple_SetItem(arguments, index + 2, Py_BuildValue("ON", array, key_of(call, argument)));
    }
    return begin_tracing(call, "describe_call", arguments, identities, count);
}

/* The arrays are null for an allocation. */
static int trace_errand(Call *call, Device *device, Array *to, Array *from, Identity *identity) {
    Object *none = &_Py_NoneStruct;
    Object *arguments =
        Py_BuildValue("OOO", device->is.owner, to ? &to->head : none, from ? &from->head : none);
    return begin_tracing(call, "describe_copy", arguments, &identity, to != 0);
}

static void end_tracing(Call *call) {
    if (call->recorder)
        call->recorder->leave();
}

/* --- Timing what is in the queue --- */

/* Unlike `drain`, it does not look whether a kernel has failed. */
static int wait_for_queue(Session *session) {
    Channel *channel = session->channel;
    return session->busy &&
           (mark(session, &channel->end_marker) || await(session, channel->end_marker));
}

static void flush_launch(Session *session, ol_index end) {
    Event *launch = &session->last_launch;
    if (!launch->kind)
        return;
    launch->duration = end - launch->start;
    recorder_of(session)->record(launch, 0, 0);
    launch->kind = 0;
}

/* Kernels are not waited for one by one. Each gets the time until the next event, so the last of a
   series gets what is left of them all. */
static void trace_launch(Session *session) {
    if (!recorder_of(session))
        return;
    ol_index start = nanoseconds();
    flush_launch(session, start);
    session->last_launch = event_of(session, LAUNCH, &(Identity){0});
    session->last_launch.start = start;
}

/* Gives the time, once the device has nothing else to do. */
static ol_index begin_traced_copy(Session *session) {
    if (!recorder_of(session))
        return 0;
    if (session->last_launch.kind)
        wait_for_queue(session);
    ol_index now = nanoseconds();
    flush_launch(session, now);
    return now;
}

static int end_traced_copy(Session *session, Event *event, ol_index start) {
    if (event->kind == FETCH ? drain(session) : wait_for_queue(session))
        return 1;
    event->start = start;
    event->duration = nanoseconds() - start;
    return 0;
}
