/* The test double's primary contexts (it has no others), and each thread's stack of them. */
#include "driver.h"

static Context primaries[MOST_DEVICES];
static _Thread_local Context *stack[64];
static _Thread_local int depth;

Context *current(void) { return depth ? stack[depth - 1] : NULL; }

int check_context(void) {
    if (!current()) return refuse(INVALID_CONTEXT, "this thread has no current context");
    if (!current()->references) return refuse(CONTEXT_IS_DESTROYED, "the context was released");
    return current()->error;
}

Handle new_handle(Kind kind, Context *context) {
    return (Handle){kind, context, context ? context->generation : 0};
}

int check_handle(const void *pointer, Kind kind) {
    const Handle *handle = pointer;
    if (!handle || handle->kind != kind) return refuse(INVALID_HANDLE, "no such handle is alive");
    if (handle->context && handle->generation != handle->context->generation)
        return refuse(CONTEXT_IS_DESTROYED, "the handle has outlived its context");
    return SUCCESS;
}

static void reset(Context *context) {
    context->error = CONTEXT_IS_DESTROYED; /* stops running kernels */
    finish_context(context);
    release_all(context);
    context->generation++;
    context->error = SUCCESS;
}

API cuDevicePrimaryCtxRetain(Context **context, int device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    *context = &primaries[device];
    primaries[device].device = device;
    primaries[device].references++;
    return SUCCESS;
}

API cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    if (!primaries[device].references) return refuse(INVALID_CONTEXT, "it was not retained");
    if (!--primaries[device].references) reset(&primaries[device]);
    return SUCCESS;
}

API cuDevicePrimaryCtxReset_v2(int device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    reset(&primaries[device]);
    return SUCCESS;
}

API cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    *flags = 0;
    *active = primaries[device].references > 0;
    return SUCCESS;
}

static int push(Context *context) {
    if (context < primaries || context >= primaries + MOST_DEVICES)
        return refuse(INVALID_CONTEXT, "%p is not a context", context);
    if (depth == LENGTH(stack)) return refuse(INVALID_VALUE, "contexts are pushed but not popped");
    stack[depth++] = context;
    return SUCCESS;
}

API cuCtxPushCurrent_v2(Context *context) {
    ENTER(NEEDS_INIT);
    return push(context);
}

API cuCtxPopCurrent_v2(Context **context) {
    ENTER(NEEDS_INIT);
    if (!depth) return refuse(INVALID_CONTEXT, "this thread has no current context");
    if (context) *context = current();
    depth--;
    return SUCCESS;
}

API cuCtxSetCurrent(Context *context) {
    ENTER(NEEDS_INIT);
    if (depth) depth--;
    return context ? push(context) : SUCCESS;
}

API cuCtxGetCurrent(Context **context) {
    ENTER(NEEDS_INIT);
    *context = current();
    return SUCCESS;
}

API cuCtxGetDevice_v2(int *device, Context *context) {
    ENTER(NEEDS_INIT);
    if (!context && !(context = current())) return INVALID_CONTEXT;
    *device = context->device;
    return SUCCESS;
}

API cuCtxGetDevice(int *device) { return cuCtxGetDevice_v2(device, NULL); }

API cuCtxSynchronize_v2(Context *context) {
    ENTER(context ? NEEDS_INIT : NEEDS_CONTEXT);
    return finish_context(context ? context : current());
}

API cuCtxSynchronize(void) { return cuCtxSynchronize_v2(NULL); }

API cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER(NEEDS_CONTEXT);
    if (least) *least = 0;
    if (greatest) *greatest = 0;
    return SUCCESS;
}
