/* The way into every call of the test double: finding it, counting it, and refusing it. */
#include "driver.h"
#include <dlfcn.h>
#include <stdarg.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized, forked;
static _Thread_local const char *this_call = "a stream";

typedef struct { char name[64]; int64_t total; int next_error; } Counter;
static Counter counters[256];
static int counter_count;

static Counter *counter(const char *name) {
    const char *suffix = strstr(name, "_v2");
    size_t length = suffix ? suffix - name : strlen(name);
    for (Counter *c = counters; c < counters + counter_count; c++)
        if (!strncmp(c->name, name, length) && !c->name[length]) return c;
    snprintf(counters[counter_count].name, sizeof counters->name, "%.*s", (int)length, name);
    return &counters[counter_count++];
}

void count(const char *name, int64_t amount) { counter(name)->total += amount; }

EXPORT const char *double_counter(int index, int64_t *total) {
    if (index >= counter_count) return NULL;
    *total = counters[index].total;
    return counters[index].name;
}

EXPORT void double_fail_next(const char *call, int error) {
    pthread_mutex_lock(&lock);
    counter(call)->next_error = error;
    pthread_mutex_unlock(&lock);
}

int refuse(int error, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA test double: error %d in %s: %s\n", error, this_call, reason);
    count("refusals", 1);
    return error;
}

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

int enter(const char *call, Need need) {
    pthread_mutex_lock(&lock);
    this_call = call;
    Counter *calls = counter(call);
    calls->total++;
    int injected = calls->next_error;
    calls->next_error = SUCCESS;
    if (injected || need == NEEDS_NOTHING) return injected;
    if (!initialized || forked) return NOT_INITIALIZED;
    return need == NEEDS_CONTEXT ? check_context() : SUCCESS;
}

void leave(int *unused) { pthread_mutex_unlock(&lock); }

static void after_fork(void) {
    forked = true;
    pthread_mutex_init(&lock, NULL); /* its holder, if any, was left behind */
}

API cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    if (forked) return NOT_INITIALIZED;
    if (flags) return INVALID_VALUE;
    TRY(setting("CUDA_DOUBLE_INIT_ERROR", SUCCESS));
    if (check_device(0)) return NO_DEVICE;
    if (!initialized) pthread_atfork(NULL, NULL, after_fork);
    initialized = true;
    return SUCCESS;
}

API cuDriverGetVersion(int *version) {
    *version = setting("CUDA_DOUBLE_DRIVER_VERSION", 13050);
    return SUCCESS;
}

API cuGetErrorName(int error, const char **name) {
#define NAME(word, number) case number: *name = "CUDA_ERROR_" #word; return SUCCESS;
    switch (error) {
        ERRORS(NAME)
    case SUCCESS: *name = "CUDA_SUCCESS"; return SUCCESS;
    default: *name = NULL; return INVALID_VALUE;
    }
}

API cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

/* NVRTC asks for the driver's private cache, and does without. */
API cuGetExportTable(const void **table, const void *identifier) {
    *table = NULL;
    return NOT_SUPPORTED;
}

/* Most `_v2` functions are older than any caller. These came late, with other parameters. */
static int second_version_since(const char *name) {
    if (!strcmp(name, "cuCtxGetDevice") || !strcmp(name, "cuCtxSynchronize")) return 13000;
    return strcmp(name, "cuStreamGetCtx") ? 0 : 12050;
}

/* cuda.core will not use a driver that lacks any function, even one that it never calls. */
static int not_emulated(void) {
    ENTER(NEEDS_NOTHING);
    return refuse(NOT_SUPPORTED, "the test double lacks this function");
}

API cuGetProcAddress_v2(const char *name, void **function, int version, u64 flags, int *status) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char second[128];
    snprintf(second, sizeof second, "%s_v2", name);
    *function = version >= second_version_since(name) ? dlsym(self, second) : NULL;
    if (!*function) *function = dlsym(self, name) ?: not_emulated;
    if (status) *status = SUCCESS;
    return SUCCESS;
}
