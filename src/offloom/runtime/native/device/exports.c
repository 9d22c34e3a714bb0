/* What Python calls itself, with the GIL: opening devices, and the operations of `ol.Array`. Each
   of those has finished when it returns. */

static const ol_services *host_services;
static Version outside_functions;

static void count_fork(void) {
    forks++;
    claimants = 0;
}

Object *offloom_start(Object *shared) {
    pthread_atfork(0, 0, count_fork);
    return receive(shared) ? hold(&_Py_NoneStruct) : 0;
}

/* Large copies run on the support library's threads. */
void offloom_use_threads(const ol_services *services, ol_index threads) {
    host_services = services;
    outside_functions.threads = threads;
}

/* Returns the name of a function that the driver lacks, or null. `*device` is null if there is no
   memory for it. Devices are never closed. */
const char *offloom_open(const Backend *backend, const Description *description, Device **device) {
    const char *lacking = backend->bind(description->library);
    if (!lacking && (*device = malloc(sizeof(Device))))
        **device = (Device){*description, backend, forks, PTHREAD_MUTEX_INITIALIZER,
                            PTHREAD_MUTEX_INITIALIZER};
    return lacking;
}

/* A call that has no function. */
typedef struct {
    Call call;
    Context context;
    Session session;
    ol_value out;
} Errand;

static int begin_errand(Errand *errand, Device *device) {
    errand->call = (Call){&outside_functions};
    errand->context = (Context){
        .visible = {host_services, 0, &errand->out, FUEL, outside_functions.threads},
        .call = &errand->call,
        .on_calling_thread = 1,
    };
    return open_session(&errand->session, &errand->context, device);
}

/* Takes the reference. Without a result, it gives None. */
static Object *end_errand(Errand *errand, Object *result) {
    close_session(&errand->session);
    take_gil(&errand->call);
    if (errand->call.error)
        Py_DecRef(result);
    else if (!result)
        result = hold(&_Py_NoneStruct);
    return result_of(&errand->call, result);
}

/* A phantom with one axis. */
Object *offloom_new_array(Device *device, Dtype *dtype, ol_index length, int zeroed) {
    Errand errand;
    Session *session = &errand.session;
    ol_index bytes = length * dtype->size;
    Block *block = begin_errand(&errand, device) ? 0 : allocate_array_block(session, bytes);
    Array *phantom = 0;
    if (block) {
        if (zeroed)
            fill_with_zeros(session, block->memory, bytes);
        take_gil(&errand.call);
        Array wanted = {.data = block->address, .ndim = 1, .shape = &length, .dtype = dtype,
                        .flags = WRITEABLE};
        if (!(phantom = new_phantom(device->is.phantom_type, &wanted, capsule_for(block))))
            stop_with_exception(session, 0);
        release_block(session, block);
    }
    return end_errand(&errand, (Object *)phantom);
}

/* The arrays have one shape and dtype, are not empty, and share no block. One at least is a
   phantom of the device's; the other may be in the host's memory. */
Object *offloom_copy(Device *device, Array *to, Array *from) {
    Errand errand;
    Session *session = &errand.session;
    if (!begin_errand(&errand, device)) {
        int sends = to->head.type == device->is.phantom_type;
        int fetches = from->head.type == device->is.phantom_type;
        Box box = contiguous_box(!fetches ? TO_DEVICE : !sends ? TO_HOST : ON_DEVICE,
                                 sends ? locate(session, to, to->data) : (Side){to->data},
                                 fetches ? locate(session, from, from->data) : (Side){from->data},
                                 to->dtype->size);
        ol_index bytes = box.width;
        for (int axis = 0; axis < to->ndim; axis++)
            bytes *= to->shape[axis];
        if (!transfer_array(session, box, to, from) && box.direction != ON_DEVICE)
            tally(&offloom_totals.transfers[box.direction], bytes);
    }
    return end_errand(&errand, 0);
}

/* Waits for all that is in the queue, such as what an interrupted call left there. */
Object *offloom_wait(Device *device) {
    Errand errand;
    if (!begin_errand(&errand, device))
        begin_work(&errand.session);
    return end_errand(&errand, 0);
}

/* For the kernels of other libraries. */
void offloom_count_launch(void) {
    tally(&offloom_totals.launches, 0);
}
