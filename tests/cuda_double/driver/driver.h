/* What the parts of the driver's test double know of each other. The API's types and numbers are
   written out by hand, because cuda.h need not be installed. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t u64;

#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(DEINITIALIZED, 4)              \
    X(STUB_LIBRARY, 34) X(DEVICE_UNAVAILABLE, 46) X(NO_DEVICE, 100) X(INVALID_DEVICE, 101)         \
    X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201) X(NO_BINARY_FOR_GPU, 209) X(INVALID_PTX, 218)    \
    X(INVALID_HANDLE, 400) X(NOT_FOUND, 500) X(NOT_READY, 600) X(ILLEGAL_ADDRESS, 700)             \
    X(LAUNCH_OUT_OF_RESOURCES, 701) X(LAUNCH_TIMEOUT, 702) X(CONTEXT_IS_DESTROYED, 709)            \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712) X(HOST_MEMORY_NOT_REGISTERED, 713)                      \
    X(MISALIGNED_ADDRESS, 716) X(LAUNCH_FAILED, 719) X(NOT_SUPPORTED, 801)                         \
    X(SYSTEM_DRIVER_MISMATCH, 803) X(UNKNOWN, 999)
#define ENUMERATE(name, number) name = number,
enum { SUCCESS, ERRORS(ENUMERATE) };

/* Repeated, this byte is huge as a number of any type, so that it cannot hide in a sum. */
enum { GARBAGE = 0x7b };

#define EXPORT __attribute__((visibility("default")))
#define API EXPORT int
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define TRY(call) do { int error_ = (call); if (error_) return error_; } while (0)

/* --- calls.c. One lock guards all state. A call holds it, except while it waits for a stream. */

extern pthread_mutex_t lock;
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Need;
int enter(const char *call, Need need);
void leave(int *unused);
#define ENTER(need)                                                                                \
    __attribute__((cleanup(leave))) int entered_ = enter(__func__, need);                          \
    if (entered_) return entered_

void count(const char *name, int64_t amount);
/* Says why on stderr, and returns `error`. */
__attribute__((format(printf, 2, 3))) int refuse(int error, const char *format, ...);
long setting(const char *name, long otherwise);

/* --- devices.c and contexts.c */

typedef struct Stream Stream;
typedef struct {
    int device, references;
    int generation; /* counts resets, which invalidate every handle made before */
    _Atomic int error; /* a kernel's fault, which sticks until a reset */
    size_t allocated;
    Stream *legacy;
} Context;

enum { MOST_DEVICES = 8 };
int check_device(int device);
int capability(void);
size_t total_memory(void);
Context *current(void);
int check_context(void);

/* The start of whatever the API hands out. These are never freed, so that stale ones are caught. */
typedef enum { DESTROYED, STREAM = 0x57ea, EVENT, MODULE, FUNCTION } Kind;
typedef struct { Kind kind; Context *context; int generation; } Handle;
Handle new_handle(Kind kind, Context *context);
int check_handle(const void *handle, Kind kind);

/* --- memory.c */

typedef enum { DEVICE, PINNED, REGISTERED, MODULE_DATA } Memory;
typedef struct { u64 address, bytes; char *data; Memory memory; Context *context; } Allocation;
Allocation allocate(size_t bytes, Memory memory, Context *context);
void release(u64 address);
void release_all(Context *context);
/* The allocation around an address, or one of no bytes. */
Allocation allocation_at(u64 address);

static inline bool on_device(Allocation a) { return a.memory == DEVICE || a.memory == MODULE_DATA; }
static inline bool holds(const Allocation *a, u64 address, u64 bytes) {
    return address - a->address < a->bytes && bytes <= a->bytes - (address - a->address);
}

/* --- streams.c */

/* Replaces the default stream's aliases, and checks that the stream is the current context's. */
int resolve_stream(Stream **stream);
/* The stream's thread will call `run` without the lock, and then free `argument`. */
void enqueue(Stream *stream, void (*run)(void *), void *argument);
int finish_stream(Stream *stream);
/* Waits for all the streams of a context, or of every context if it is null. */
int finish_context(Context *context);
