/* What Python calls: binding the arguments, and trying one version after another. */

const ol_services offloom_services = {
    serve_allocate, serve_retain, serve_release, serve_launch, serve_poll, serve_call, serve_give,
};

/* A result or a borrowed `declined`, unless the call's error is set. */
static Object *execute(Call *call, const ol_value *in, int *again) {
    const Version *version = call->version;
    ol_value out[version->out_slots + 1];
    Context context = {
        .visible = {&offloom_services, 0, out, FIRST_FUEL, THREADED ? version->threads : 1},
        .call = call,
        .on_calling_thread = 1,
    };
    const DeviceHooks *hooks = version->hooks;
    int status = hooks && hooks->begin(&context) ? OL_STOPPED : version->main(&context.visible, in);
    if (hooks)
        status = hooks->settle(&context, status);
    take_gil(call);
    free_spares(&context);
    Object *result;
    if (call->error)
        result = 0;
    else if (status >= 0)
        result = conclude(&context, version->outcomes + status);
    else
        result = status == OL_DECLINED || status == OL_AGAIN ? declined : hold(&_Py_NoneStruct);
    *again = status == OL_AGAIN;
    discard_all(&context);
    free_spares(&context);
    if (hooks) {
        hooks->end(&context);
        take_gil(call);
        if (call->error && result != declined)
            Py_DecRef(result);
    }
    return result;
}

static int is_chosen(const Version *version) {
    Object *choice = 0;
    PyContextVar_Get(version->chooser, 0, &choice);
    Py_DecRef(choice);
    return choice == version->choice;
}

/* A result, a borrowed `refused` or `declined`, or null with an exception set. */
static Object *attempt(const Version *version, Object *function, Object *const *arguments) {
    if (version->chooser && !is_chosen(version))
        return refused;
    Object *registers[version->step_count + 1], *result = refused;
    ol_value in[version->in_slots + 1];
    Argument arrays[version->array_count + 1];
    Inputs inputs = {in, arrays};
    Call call = {version, registers, arrays};

    ol_index held = 0;
    int fits = 1, again = 0;
    for (const Step *step = version->steps; fits && held < version->step_count; step++) {
        Object *object = registers[held++] = follow(step, function, arguments, registers);
        Argument *first = inputs.argument;
        fits = object && pass(&inputs, step, object);
        while (first < inputs.argument)
            first++->source = object;
    }
    if (fits && overlaps_as_assumed(version, arrays)) {
        call.arguments_end = inputs.argument;
        result = execute(&call, in, &again);
    } else if (PyErr_Occurred()) {
        /* The function itself might never reach what raised, so the compiler must judge. */
        if (PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
        else
            call.error = take_exception();
    }

    while (inputs.argument > arrays)
        Py_DecRef(&(--inputs.argument)->buffer.owner->head);
    while (held)
        Py_DecRef(registers[--held]);
    return again && !call.error ? attempt(version, function, arguments) : result_of(&call, result);
}

static Object *attempt_all(const Dispatch *dispatch, Object *const *arguments) {
    for (ol_index index = 0; index < dispatch->version_count; index++) {
        Object *result = attempt(dispatch->versions[index], dispatch->function, arguments);
        if (result != refused && result != declined)
            return result;
    }
    return refused;
}

static Object *default_value(const Dispatch *dispatch, ol_index position) {
    if (position >= dispatch->positional) {
        Object *defaults = PyFunction_GetKwDefaults(dispatch->function);
        return defaults ? PyDict_GetItemWithError(defaults, dispatch->names[position]) : 0;
    }
    Object *defaults = PyFunction_GetDefaults(dispatch->function);
    ol_index index = defaults ? position - dispatch->positional + PyTuple_Size(defaults) : -1;
    return index >= 0 ? PyTuple_GetItem(defaults, index) : 0;
}

/* Fills `bound` with borrowed references. Where this fails, Python words the error. */
static int bind(const Dispatch *dispatch, Object **bound, Object *const *args, ol_index count,
                Object *keywords) {
    if (count > dispatch->positional)
        return 0;
    for (ol_index position = 0; position < dispatch->parameters; position++)
        bound[position] = position < count ? args[position] : 0;
    for (ol_index index = keywords ? PyTuple_Size(keywords) : 0; index--;) {
        Object *name = PyTuple_GetItem(keywords, index);
        ol_index position = dispatch->positional_only;
        while (position < dispatch->parameters &&
               PyObject_RichCompareBool(name, dispatch->names[position], COMPARE_EQUAL) == 0)
            position++;
        if (position == dispatch->parameters || bound[position] || PyErr_Occurred())
            return 0;
        bound[position] = args[count + index];
    }
    for (ol_index position = count; position < dispatch->parameters; position++)
        if (!bound[position] && !(bound[position] = default_value(dispatch, position)))
            return 0;
    return 1;
}

static Object *bind_and_attempt(const Dispatch *dispatch, Object *const *args, ol_index count,
                                Object *keywords) {
    if (dispatch->variadic || PyFunction_GetCode(dispatch->function) != dispatch->code)
        return refused;
    if (!keywords && count == dispatch->parameters && count == dispatch->positional)
        return attempt_all(dispatch, args);
    Object *bound[dispatch->parameters + 1];
    if (!bind(dispatch, bound, args, count, keywords))
        return PyErr_Occurred() ? 0 : refused;
    /* Another thread may replace the defaults meanwhile. */
    for (ol_index position = count; position < dispatch->parameters; position++)
        Py_IncRef(bound[position]);
    Object *result = attempt_all(dispatch, bound);
    for (ol_index position = count; position < dispatch->parameters; position++)
        Py_DecRef(bound[position]);
    return result;
}

/* Python holds a table as a tuple: an array of its words, and what they point to. */
static const void *words(Object *table) {
    return ((Array *)PyTuple_GetItem(table, 0))->data;
}

/* `holder` is a list of one dispatch table, which Python may replace while this runs. */
static Object *enter(Object *holder, Object *const *args, ol_index count, Object *keywords) {
    Object *table = hold(PyList_GetItem(holder, 0));
    const Dispatch *dispatch = words(table);
    Object *result = bind_and_attempt(dispatch, args, count, keywords);
    if (result == refused)
        result = PyObject_Vectorcall(dispatch->fallback, args, count, keywords);
    Py_DecRef(table);
    return result;
}

/* attempt(version table, function, *arguments) */
static Object *attempt_one(Object *self, Object *const *args, ol_index count, Object *keywords) {
    Object *result = attempt(words(args[0]), args[1], args + 2);
    return result == refused || result == declined ? hold(result) : result;
}

Object *offloom_new_entry(Object *holder) {
    static MethodDef definition = {"__call__", enter, FASTCALL_WITH_KEYWORDS};
    return PyCFunction_NewEx(&definition, holder, 0);
}

/* Returns the function `attempt`. */
Object *offloom_start(Object *shared) {
    static MethodDef definition = {"attempt", attempt_one, FASTCALL_WITH_KEYWORDS};
    if (!receive(shared) || !(handler_capsule = PyCapsule_New(&handler, "mem_handler", 0)))
        return 0;
    return PyCFunction_NewEx(&definition, 0, 0);
}
