/* Building the arrays of an outcome, where some may be `ol.Array`s.

   Functions return a new reference, or null with an exception or the call's error set. */

/* `built` lists each earlier phantom and then its `ol.Array`, which an equal phantom gets too. */
static Object *resident_for(Object *built, Array *phantom) {
    for (ol_index index = 0; index < PyList_Size(built); index += 2)
        if (same_array((Array *)PyList_GetItem(built, index), phantom))
            return hold(PyList_GetItem(built, index + 1));
    Object *array = PyType_GenericAlloc(array_type, 0);
    if (!array || PyObject_SetAttr(array, phantom_name, &phantom->head) ||
        PyList_Append(built, &phantom->head) || PyList_Append(built, array)) {
        Py_DecRef(array);
        return 0;
    }
    return array;
}

/* Takes the reference to `base`, which keeps the memory. */
static Array *new_phantom(Object *type, const Array *wanted, Object *base) {
    Array *phantom = base ? new_array_of_type(type, wanted) : 0;
    if (!phantom) {
        Py_DecRef(base);
    } else if (PyArray_SetBaseObject(phantom, base)) {
        Py_DecRef(&phantom->head);
        return 0;
    }
    return phantom;
}

/* Takes the reference to `base`. */
static Object *build_resident(Builder *builder, Object *type, const Array *wanted, Object *base) {
    Array *phantom = new_phantom(type, wanted, base);
    Object *array = 0;
    if (phantom && (builder->residents || (builder->residents = PyList_New(0))))
        array = resident_for(builder->residents, phantom);
    Py_DecRef((Object *)phantom);
    return array;
}

/* The array argument whose memory this is, perhaps by way of a view that Python made. */
static const Argument *argument_behind(const Call *call, const Buffer *buffer) {
    if (!buffer->context)
        return ((Argument *)buffer)->kind ? (Argument *)buffer : 0;
    if (!buffer->owner || buffer->given)
        return 0;
    for (const Argument *argument = call->arguments; argument < call->arguments_end; argument++) {
        Bounds span = bounds(argument->buffer.owner);
        if (argument->kind && span.start <= buffer->owner->data && buffer->owner->data < span.stop)
            return argument;
    }
    return 0;
}

static Object *build_view_of_resident(Builder *builder, const Argument *argument, Array *wanted) {
    if (same_array(argument->buffer.owner, wanted))
        return hold(argument->source);
    wanted->data = argument->phantom->data + (wanted->data - argument->buffer.owner->data);
    return build_resident(builder, argument->phantom->head.type, wanted, hold(argument->phantom));
}

/* While the function runs, it has made the device's copy valid itself. */
static Object *build_over_device_copy(Builder *builder, Buffer *buffer, Array wanted) {
    Call *call = builder->context->call;
    Session *session = call->session;
    Mirror *mirror = mirror_of(session, buffer);
    int stopped =
        !mirror ||
        (!builder->running && (stop_sharing(session, mirror) ||
                               use_array(session, mirror, &wanted, OL_DEVICE, OL_READ))) ||
        provide_memory(session, mirror) ||
        (builder->running && begin_work(session)); /* Python will add to the queue. */
    take_gil(call);
    if (stopped)
        return 0;
    wanted.data = mirror->address + (mirror->bytes ? wanted.data - mirror->host : 0);
    Object *base = mirror->phantom ? hold(mirror->phantom) : capsule_for(mirror->block);
    return build_resident(builder, call->version->phantom_type, &wanted, base);
}

/* While the function runs, a mirror is needed in case Python hands back a view. */
static int prepare_host_copy(Builder *builder, Buffer *buffer, const Array *wanted) {
    Call *call = builder->context->call;
    int stopped = builder->running ? !mirror_of(call->session, buffer)
                                   : buffer->mirror && use_array(call->session, buffer->mirror,
                                                                 wanted, OL_HOST, OL_READ);
    take_gil(call);
    return stopped;
}

static Object *build_array(Builder *builder, Buffer *buffer, Array *wanted, int resident,
                           HostArrayBuilder *build_on_host) {
    Call *call = builder->context->call;
    const Argument *argument = buffer && !builder->running ? argument_behind(call, buffer) : 0;
    if (argument && argument->phantom)
        return build_view_of_resident(builder, argument, wanted);
    resident &= !argument;
    int on_device = builder->context->visible.device != 0;
    if (buffer && on_device) {
        if (resident)
            return build_over_device_copy(builder, buffer, *wanted);
        if (prepare_host_copy(builder, buffer, wanted))
            return 0;
    }
    Array *array = build_on_host(builder, buffer, wanted);
    if (!array || !resident)
        return (Object *)array;
    if (!call->session)
        return build_resident(builder, call->version->phantom_type, array, &array->head);

    /* It was in the function's own frame, which no buffer owns. */
    Buffer copy = {.owner = array};
    Object *result = build_over_device_copy(builder, &copy, *array);
    release_mirror(call->session, copy.mirror);
    Py_DecRef(&array->head);
    return result;
}
