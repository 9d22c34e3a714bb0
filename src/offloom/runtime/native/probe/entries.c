/* Wrappers of libomptarget's entry points, which alone know names and lines. */

#define CALLER __builtin_return_address(0)
#define ORIGINAL(name)                                                                            \
    ({                                                                                            \
        static __typeof__(name) *function;                                                        \
        function ? function : (function = original(#name, CALLER));                               \
    })

static void begin_directive(Directive *next, const Location *location, const void *code,
                            Items items) {
    static uint64_t count;
    enter();
    *next = (Directive){items, site_number(location, code), -1, .serial = ADD(count, 1),
                        .outer = directive};
    if (next->serial == 1)
        note("directive");
    directive = next;
    next->last_end = nanoseconds();
}

static void end_directive(void) {
    if (directive->arrival_count)
        hash_arrivals();
    directive = directive->outer;
    leave();
}

/* --- Starting up --- */

/* libomptarget joins OMPT through `dlopen("libomp.so")`, and silently does not where only
   `libomp.so.5` can be found. A loaded library of that name answers in its place. */
static void connect_tool(const void *caller) {
    static int is_done;
    if (is_done++)
        return;
    note("libomptarget");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/connector.so", folder);
    void *connect = original("ompt_libomp_connect", caller);
    void *connector =
        connect && !dlopen("libomp.so", RTLD_LAZY | RTLD_NOLOAD) ? dlopen(path, RTLD_NOW) : 0;
    void **slot = connector ? dlsym(connector, "offloom_connect") : 0;
    if (slot)
        *slot = connect;
}

EXPORTED void __tgt_register_lib(void *description) {
    connect_tool(CALLER);
    ORIGINAL(__tgt_register_lib)(description);
}

/* Without a team, a `nowait` task waits for its device itself, on its helper thread. So its copies
   are complete when its entry point returns. */
EXPORTED _Bool __kmpc_omp_has_task_team(int32_t thread_number) {
    return !directive && ORIGINAL(__kmpc_omp_has_task_team)(thread_number);
}

/* --- Directives --- */

typedef struct {
    uint32_t version, count;
    char **bases, **starts;
    int64_t *sizes, *types;
    const char **names;
    void **mappers;
    uint64_t trip_count, flags;
} KernelArguments;

EXPORTED int __tgt_target_kernel(const Location *location, int64_t device, int32_t teams,
                                 int32_t threads, void *kernel, KernelArguments *given) {
    Directive own;
    begin_directive(&own, location, CALLER,
                    (Items){given->count, given->bases, given->starts, given->sizes, given->types,
                            given->names, given->mappers});
    own.is_nowait = given->version > 1 && given->flags & 1;
    int is_refused = ORIGINAL(__tgt_target_kernel)(location, device, teams, threads, kernel, given);
    static int refusals;
    if (is_refused && !refusals++)
        note("on-host");
    end_directive();
    return is_refused;
}

#define DATA_PARAMETERS                                                                           \
    const Location *location, int64_t device, int32_t count, char **bases, char **starts,        \
        int64_t *sizes, int64_t *types, const char **names, void **mappers
#define DATA_ARGUMENTS location, device, count, bases, starts, sizes, types, names, mappers

/* The runtime ignores the dependences, which clang may not even pass. */
#define DATA_DIRECTIVE(name, makes_mappings)                                                      \
    EXPORTED void name(DATA_PARAMETERS) {                                                         \
        Directive own;                                                                            \
        begin_directive(&own, location, CALLER,                                                   \
                        (Items){count, bases, starts, sizes, types, names, mappers});             \
        ORIGINAL(name)(DATA_ARGUMENTS);                                                           \
        if (makes_mappings)                                                                       \
            note_escapes();                                                                       \
        end_directive();                                                                          \
    }

DATA_DIRECTIVE(__tgt_target_data_begin_mapper, 1)
DATA_DIRECTIVE(__tgt_target_data_begin_nowait_mapper, 1)
DATA_DIRECTIVE(__tgt_target_data_update_mapper, 0)
DATA_DIRECTIVE(__tgt_target_data_update_nowait_mapper, 0)
DATA_DIRECTIVE(__tgt_target_data_end_mapper, 0)
DATA_DIRECTIVE(__tgt_target_data_end_nowait_mapper, 0)

/* --- Routines --- */

EXPORTED int omp_target_memcpy(void *to, const void *from, size_t bytes, size_t to_offset,
                               size_t from_offset, int to_device, int from_device) {
    Directive own, *outer = directive;
    begin_directive(&own, 0, CALLER, (Items){0});
    own.site = outer ? outer->site : own.site;
    int host = host_device(CALLER);
    own.is_between_devices = to_device != host && from_device != host;
    if (own.is_between_devices)
        record_copy_between_devices(from_device, (char *)from + from_offset, to_device,
                                    (char *)to + to_offset);
    int status = ORIGINAL(omp_target_memcpy)(to, from, bytes, to_offset, from_offset, to_device,
                                             from_device);
    end_directive();
    return status;
}

/* It calls the one above for each row. */
EXPORTED int omp_target_memcpy_rect(void *to, const void *from, size_t element, int axes,
                                    const size_t *volume, const size_t *to_offsets,
                                    const size_t *from_offsets, const size_t *to_shape,
                                    const size_t *from_shape, int to_device, int from_device) {
    Directive own, *outer = directive;
    begin_directive(&own, 0, CALLER, (Items){0});
    own.site = outer ? outer->site : own.site;
    int status = ORIGINAL(omp_target_memcpy_rect)(to, from, element, axes, volume, to_offsets,
                                                  from_offsets, to_shape, from_shape, to_device,
                                                  from_device);
    end_directive();
    return status;
}

EXPORTED void *omp_get_mapped_ptr(const void *host, int device) {
    lock_stream();
    touch(mapping_at(&by_host_address, device, host), NEEDED);
    unlock_stream();
    return ORIGINAL(omp_get_mapped_ptr)(host, device);
}
