/* The OMPT tool. The numbers and signatures are those of OpenMP 5.1's `omp-tools.h`, which the
   compiler that builds the probe need not have. */

enum { ON_DEVICE_INITIALIZE = 12, ON_TARGET = 33, ON_DATA_OPERATION = 34, ON_SUBMIT = 35 };
enum { SCOPE_BEGIN = 1, SCOPE_END = 2 };
enum { DATA_ALLOC = 1, DATA_TO_DEVICE, DATA_FROM_DEVICE, DATA_DELETE, DATA_ASYNC = 16 };

/* The function of this name that the code at `caller` would have called without the probe. Its
   library may have been loaded privately, as Python's extensions are. */
static void *original(const char *name, const void *caller) {
    void *function = dlsym(RTLD_NEXT, name);
    Dl_info module;
    if (!function && dladdr(caller, &module)) {
        void *library = dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        function = library ? dlsym(library, name) : 0;
    }
    return function;
}

static int host_device(const void *runtime) {
    static int number = -1;
    if (number < 0) {
        int (*initial_device)(void) = original("omp_get_initial_device", runtime);
        number = initial_device ? initial_device() : INT_MAX;
    }
    return number;
}

static void on_device_initialize(int device, const char *type, void *handle, void *look_up,
                                 const char *documentation) {
    uses_host_memory[device % MOST_DEVICES] = type && !strcmp(type, "generic-64bit");
}

static void on_target(int kind, int endpoint, int device, void *task, void *target_task,
                      void *target, const void *code) {
    if (directive && endpoint == SCOPE_BEGIN)
        directive->device = device;
}

static void on_data_operation(int endpoint, void *task, void *target, void *id, int type,
                              const char *source, int source_device, const char *destination,
                              int destination_device, size_t bytes, const void *code) {
    int64_t now = nanoseconds();
    int host = host_device(__builtin_return_address(0));
    type &= ~DATA_ASYNC;
    int is_copy = type == DATA_TO_DEVICE || type == DATA_FROM_DEVICE;
    if (is_copy && source_device != host && destination_device != host) {
        if (endpoint == SCOPE_END)
            record_copy_between_devices(source_device, source, destination_device, destination);
    } else if (endpoint == SCOPE_BEGIN) {
        if (type == DATA_TO_DEVICE)
            prepare_copy(SEND, destination_device, source, destination, bytes, code);
        else if (type == DATA_FROM_DEVICE)
            prepare_copy(FETCH, source_device, destination, source, bytes, code);
        else if (type == DATA_DELETE)
            prepare_release(source_device, source, code);
        count_as_own(now);
        begin_operation(now);
    } else if (endpoint == SCOPE_END) {
        if (is_copy)
            record_copy_operation(now);
        else if (type == DATA_ALLOC)
            record_allocation(destination_device, source, destination, bytes, code, now);
        else if (type == DATA_DELETE)
            record_release(now);
        end_operation(now);
    }
}

static void on_submit(int endpoint, void *target, void *id, unsigned teams) {
    static __thread Event *launch;
    int64_t now = nanoseconds();
    if (endpoint == SCOPE_BEGIN) {
        launch = record_launch();
        count_as_own(now);
        return;
    }
    if (launch)
        launch->duration = now - launch->start;
    end_operation(now);
}

static int initialize_tool(void *(*look_up)(const char *), int initial_device, void *data) {
    enum { SET_ALWAYS = 5 };
    int (*set)(int, void *) = look_up("ompt_set_callback");
    if (!set || set(ON_DATA_OPERATION, on_data_operation) != SET_ALWAYS)
        return 0;
    set(ON_DEVICE_INITIALIZE, on_device_initialize);
    set(ON_TARGET, on_target);
    set(ON_SUBMIT, on_submit);
    note("ompt");
    return 1;
}

static void finalize_tool(void *data) {}

EXPORTED void *ompt_start_tool(unsigned version, const char *runtime) {
    static void *tool[] = {initialize_tool, finalize_tool, 0};
    return *folder ? tool : 0;
}
