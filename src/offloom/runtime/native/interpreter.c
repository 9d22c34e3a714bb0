/* Sharing the interpreter: the GIL, signals and Python's exceptions.

   A short call never lets go of the GIL. A long one does at its first poll or launch. */

enum { FIRST_FUEL = 20000, FUEL = 10000000, SIGNAL_INTERVAL = 50000000 };

/* Only this thread runs signal handlers, so no other need wait for the GIL to look for them. */
unsigned long offloom_main_thread;

/* Takes what `support_library.py` shares. Zero if that fails. */
static int receive(Object *shared) {
    static Object **const places[] = {
        &missing,      &refused,    &declined,     &wrapper_type,
        &callee_name, &array_type, &phantom_name, &unwrap,
    };
    Py_IncRef(shared);
    for (size_t index = 0; index < sizeof places / sizeof *places; index++)
        *places[index] = PyTuple_GetItem(shared, index + 1);
    numpy_api = PyCapsule_GetPointer(PyTuple_GetItem(shared, 0), 0);
    return numpy_api != 0;
}

static ol_index nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void take_gil(Call *call) {
    if (call->thread_state)
        PyEval_RestoreThread(call->thread_state);
    call->thread_state = 0;
}

static int enter_python(Context *context) {
    if (!context->on_calling_thread)
        return PyGILState_Ensure();
    take_gil(context->call);
    return 0;
}

static void leave_python(Context *context, int entered) {
    if (!context->on_calling_thread)
        PyGILState_Release(entered);
    else if (context->launch)
        context->call->thread_state = PyEval_SaveThread();
    else if (context->visible.fuel > FIRST_FUEL)
        context->visible.fuel = FIRST_FUEL; /* Python may be needed again soon. */
}

/* Null if none is set. */
static Object *take_exception(void) {
    Object *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    Py_DecRef(type);
    Py_DecRef(traceback);
    return value;
}

/* Takes the reference. The GIL decides which exception is the first. */
static void stop_with(Call *call, Object *exception) {
    if (call->error)
        Py_DecRef(exception);
    else
        __atomic_store_n(&call->error, exception, __ATOMIC_RELEASE);
}

static void run_signal_handlers(Call *call) {
    if (PyErr_CheckSignals()) {
        stop_with(call, take_exception());
        call->interrupted = 1;
    }
}

/* Runs signal handlers if it is time to. The calling thread is without the GIL afterwards. */
static void yield_to_python(Call *call) {
    ol_index now = nanoseconds();
    if (call->thread_state && now < call->signals_due)
        return;
    if (call->thread_state && PyThread_get_thread_ident() != offloom_main_thread)
        return;
    take_gil(call);
    run_signal_handlers(call);
    call->thread_state = PyEval_SaveThread();
    call->signals_due = now + SIGNAL_INTERVAL;
}

/* Sets the call's error, if any, as Python's. */
static Object *result_of(Call *call, Object *result) {
    if (!call->error)
        return result;
    PyErr_SetObject(call->error->type, call->error);
    Py_DecRef(call->error);
    return 0;
}

static int must_stop(Context *context) {
    for (Launch *launch = context->launch; launch; launch = launch->parent->launch)
        if (LOAD(launch->status) != OL_DONE)
            return 1;
    return LOAD(context->call->error) != 0;
}

static int serve_poll(ol_context *visible) {
    Context *context = (Context *)visible;
    visible->fuel = FUEL;
    if (context->on_calling_thread)
        yield_to_python(context->call);
    return must_stop(context) || (visible->device && context->call->version->hooks->poll(context));
}
