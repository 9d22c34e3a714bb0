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
    static int count;
    if (!lacking && (*device = malloc(sizeof(Device))))
        **device = (Device){*description, backend, forks, PTHREAD_MUTEX_INITIALIZER,
                            PTHREAD_MUTEX_INITIALIZER, .number = count++};
    return lacking;
}

/* A call that has no function. */
typedef struct {
    Call call;
    Context context;
    Session session;
    ol_value out;
    Identity identity; /* of the array that it copies */
} Errand;

/* A profile gets the arrays, which are null unless it copies. */
static int begin_errand(Errand *errand, Device *device, Array *to, Array *from) {
    errand->call = (Call){&outside_functions};
    errand->context = (Context){
        .visible = {host_services, 0, &errand->out, FUEL, outside_functions.threads},
        .call = &errand->call,
        .on_calling_thread = 1,
    };
    return open_session(&errand->session, &errand->context, device) ||
           (recorder && trace_errand(&errand->call, device, to, from, &errand->identity));
}

/* Takes the reference. Without a result, it gives None. */
static Object *end_errand(Errand *errand, Object *result) {
    close_session(&errand->session);
    take_gil(&errand->call);
    end_tracing(&errand->call);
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
    Block *block = begin_errand(&errand, device, 0, 0)
                       ? 0
                       : allocate_array_block(session, bytes, &(Identity){errand.call.own_name}, 0);
    Array *phantom = 0;
    if (block) {
        if (zeroed) {
            fill_with_zeros(session, block->memory, bytes);
            trace_block(recorder_of(session), block, TOUCH, FILLED);
        }
        take_gil(&errand.call);
        Array wanted = {.data = block->address, .ndim = 1, .shape = &length, .dtype = dtype,
                        .flags = WRITEABLE};
        if (!(phantom = new_phantom(device->is.phantom_type, &wanted, capsule_for(block))))
            stop_with_exception(session, 0);
        release_block(session, block);
    }
    return end_errand(&errand, (Object *)phantom);
}

/* Only a contiguous array is hashed. */
static void trace_copy(Errand *errand, int direction, const Array *to, const Array *from,
                       ol_index bytes, ol_index start) {
    const Recorder *own = errand->call.recorder;
    const Array *host = direction == TO_HOST ? to : from, *phantom = host == to ? from : to;
    Event event = event_of(&errand->session, host == to ? FETCH : SEND, &errand->identity);
    if (end_traced_copy(&errand->session, &event, start))
        return;
    const Block *block = block_behind(phantom);
    event.mapping = block ? block->mapping : 0;
    event.flags = event.mapping ? 0 : NEEDED;
    event.address = (uint64_t)from->data + errand->identity.offset;
    event.target = (uint64_t)phantom->data;
    event.bytes = bytes;
    int is_hashed = host->flags & phantom->flags & (C_CONTIGUOUS | F_CONTIGUOUS);
    own->record_copy(&event, is_hashed ? host->data : 0, bytes, 1, 0, bytes);
}

/* The arrays have one shape and dtype, are not empty, and share no block. One at least is a
   phantom of the device's; the other may be in the host's memory. */
Object *offloom_copy(Device *device, Array *to, Array *from) {
    Errand errand;
    Session *session = &errand.session;
    if (!begin_errand(&errand, device, to, from)) {
        int sends = to->head.type == device->is.phantom_type;
        int fetches = from->head.type == device->is.phantom_type;
        Box box = contiguous_box(!fetches ? TO_DEVICE : !sends ? TO_HOST : ON_DEVICE,
                                 sends ? locate(session, to, to->data) : (Side){to->data},
                                 fetches ? locate(session, from, from->data) : (Side){from->data},
                                 to->dtype->size);
        ol_index bytes = box.width;
        for (int axis = 0; axis < to->ndim; axis++)
            bytes *= to->shape[axis];
        ol_index start = begin_traced_copy(session);
        const Recorder *own = transfer_array(session, box, to, from) ? 0 : recorder_of(session);
        if (own && box.direction != ON_DEVICE) {
            trace_copy(&errand, box.direction, to, from, bytes, start);
        } else if (own) {
            trace_block(own, block_behind(to), TOUCH, 0);
            trace_block(own, block_behind(from), TOUCH, 0);
        }
    }
    return end_errand(&errand, 0);
}

/* Waits for all that is in the queue, such as what an interrupted call left there. `lent` is None,
   or a phantom that another library is about to get. */
Object *offloom_wait(Device *device, Array *lent) {
    Errand errand;
    if (!begin_errand(&errand, device, 0, 0)) {
        if (errand.call.recorder && &lent->head != &_Py_NoneStruct)
            trace_block(errand.call.recorder, block_behind(lent), TOUCH, NEEDED);
        begin_work(&errand.session);
    }
    return end_errand(&errand, 0);
}

/* For the kernels of other libraries. */
void offloom_count_launch(Device *device) {
    if (recorder)
        recorder->record(&(Event){.kind = LAUNCH, .device = device->number, .start = nanoseconds()},
                         0, 0);
}
