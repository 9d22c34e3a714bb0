/* Doing what compiled code asks of Python: return, raise, or call. */

static Object *build_outcome(Context *context, const Outcome *outcome, int running) {
    Builder builder = {context, running};
    Object *object = build(&builder, outcome->template, context->visible.out);
    if (builder.views)
        Py_DecRef(builder.views);
    if (builder.residents)
        Py_DecRef(builder.residents);
    return object;
}

/* Takes the reference, which is null if a device has stopped the call already. */
static void stop_at(Call *call, const Outcome *outcome, Object *exception) {
    if (!exception)
        return;
    Object *placed = call_with(outcome->place, exception);
    stop_with(call, placed ? placed : take_exception());
    Py_DecRef(exception);
}

/* Null if the outcome is an exception, which is then the call's error. */
static Object *conclude(Context *context, const Outcome *outcome) {
    Object *object = build_outcome(context, outcome, 0);
    if (object && !outcome->raises)
        return object;
    stop_at(context->call, outcome, object ? object : take_exception());
    return 0;
}

static int pass_results(Context *context, const Outcome *outcome, Object *object) {
    Object *values = call_with(outcome->results, object);
    if (!values)
        return -1;
    const DeviceHooks *hooks = context->call->version->hooks;
    ol_value *slot = context->visible.out;
    ol_index left = PyList_Size(values);
    for (ol_index index = 0; left; index++, left--) {
        Object *value = PyList_GetItem(values, index);
        Buffer *buffer;
        if (value->type == &PyFloat_Type) {
            slot++->f = PyFloat_AsDouble(value);
        } else if (value->type == &PyLong_Type) {
            slot++->i = PyLong_AsUnsignedLongLongMask(value);
        } else if ((buffer = new_buffer(0, 0))) {
            buffer->owner = (Array *)hold(value);
            enlist(context, buffer);
            slot = pass_array(slot, buffer, 0);
            if (context->visible.device && hooks->adopt_result(context, buffer))
                break;
        } else {
            PyErr_NoMemory();
            break;
        }
    }
    Py_DecRef(values);
    return left ? -1 : 0;
}

static int serve_call(ol_context *visible, int number) {
    Context *context = (Context *)visible;
    const Outcome *outcome = context->call->version->outcomes + number;
    if (visible->device && context->call->version->hooks->before_python(context))
        return 1;
    free_spares(context); /* Python is about to allocate, and cannot reuse them. */
    int entered = enter_python(context);
    Object *object = build_outcome(context, outcome, 1);
    if (!object || (outcome->results && pass_results(context, outcome, object)))
        stop_at(context->call, outcome, take_exception());
    else
        run_signal_handlers(context->call);
    Py_DecRef(object);
    leave_python(context, entered);
    return must_stop(context);
}
