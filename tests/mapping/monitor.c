/* Makes the host device as strict as a GPU: a kernel may touch only the device's memory.
 *
 * The device code is compiled with the address sanitiser's calls before every access, and this
 * file answers them in place of the sanitiser's library. OMPT says what the device owns.
 * It does not see accesses made inside the C library, or overruns between `declare target` globals.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Huge as an integer, an index or a float, and no valid pointer. */
enum { POISON = 0x7f };
enum { FAULT_STATUS = 97, MOST_RANGES = 1 << 20, REMEMBERED = 8, LATE_MICROSECONDS = 2000 };

typedef struct {
  uintptr_t begin, end;
} Range;

static Range ranges[MOST_RANGES];
static size_t range_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Grows whenever a range goes, which outdates what each thread remembers. */
static atomic_ulong epoch;

static _Thread_local bool is_worker, in_kernel;
static _Thread_local Range stack;

extern char __executable_start[], _end[];

static bool holds(Range range, uintptr_t begin, size_t size) {
  return range.begin <= begin && begin < range.end && size <= range.end - begin;
}

static void allow(uintptr_t begin, size_t size) {
  pthread_mutex_lock(&lock);
  if (range_count == MOST_RANGES) abort();
  ranges[range_count++] = (Range){begin, begin + size};
  pthread_mutex_unlock(&lock);
}

static void forbid(uintptr_t begin) {
  pthread_mutex_lock(&lock);
  for (size_t i = range_count; i-- > 0;)
    if (ranges[i].begin == begin) {
      ranges[i] = ranges[--range_count];
      epoch++;
      break;
    }
  pthread_mutex_unlock(&lock);
}

static Range library_of(void *address) {
  struct dl_find_object found;
  Range program = {(uintptr_t)__executable_start, (uintptr_t)_end};
  if (holds(program, (uintptr_t)address, 1) || _dl_find_object(address, &found)) return (Range){0};
  return (Range){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end};
}

/* The device image is loaded as a library, with its own constants and globals. */
static Range range_of(uintptr_t address) {
  Range found = library_of((void *)address);
  pthread_mutex_lock(&lock);
  for (size_t i = range_count; !found.end && i-- > 0;)
    if (holds(ranges[i], address, 1)) found = ranges[i];
  pthread_mutex_unlock(&lock);
  return found;
}

static void check(const void *pointer, size_t size, const char *verb) {
  static _Thread_local Range recent[REMEMBERED];
  static _Thread_local unsigned long recent_epoch, next;
  uintptr_t address = (uintptr_t)pointer;
  if (recent_epoch != epoch) {
    recent_epoch = epoch;
    memset(recent, 0, sizeof recent);
  }
  for (int i = 0; i < REMEMBERED; i++)
    if (holds(recent[i], address, size)) return;
  if (!size || holds(recent[next++ % REMEMBERED] = range_of(address), address, size)) return;
  fflush(stdout);
  fprintf(stderr, "monitor: a kernel %s %zu unmapped bytes at %p\n", verb, size, pointer);
  _exit(FAULT_STATUS);
}

#define ACCESSES_OF(size)                                                     \
  void __asan_load##size##_noabort(void *at) { check(at, size, "reads"); }    \
  void __asan_store##size##_noabort(void *at) { check(at, size, "writes"); }
ACCESSES_OF(1)
ACCESSES_OF(2)
ACCESSES_OF(4)
ACCESSES_OF(8)
ACCESSES_OF(16)
void __asan_loadN_noabort(void *at, size_t size) { check(at, size, "reads"); }
void __asan_storeN_noabort(void *at, size_t size) { check(at, size, "writes"); }
void __asan_handle_no_return(void) {}

void *__asan_memmove(void *to, const void *from, size_t size) {
  check(from, size, "reads");
  check(to, size, "writes");
  return memmove(to, from, size);
}

void *__asan_memcpy(void *to, const void *from, size_t size) {
  return __asan_memmove(to, from, size);
}

void *__asan_memset(void *to, int value, size_t size) {
  check(to, size, "writes");
  return memset(to, value, size);
}

/* Kernels also use blocks that they allocate, and libomp's records of threads and tasks. */
void *__libc_malloc(size_t);
void __libc_free(void *);
static Range libomp;

void *malloc(size_t size) {
  void *block = __libc_malloc(size);
  bool for_libomp = holds(libomp, (uintptr_t)__builtin_return_address(0), 1);
  if (block && (in_kernel || is_worker || for_libomp)) allow((uintptr_t)block, size);
  return block;
}

void free(void *block) {
  if (block) forbid((uintptr_t)block);
  __libc_free(block);
}

/* libomptarget would leave a copy of the device image in /tmp after every run. */
int mkstemp(char *name) {
  if (strcmp(name, "/tmp/tmpfile_XXXXXX")) return mkostemp(name, 0);
  int image = memfd_create("device image", 0);
  snprintf(name, strlen(name) + 1, "/proc/self/fd/%d", image);
  return dup(image);
}

static void on_thread(ompt_thread_t kind, ompt_data_t *data) {
  pthread_attr_t attributes;
  void *lowest;
  size_t size;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  stack = (Range){(uintptr_t)lowest, (uintptr_t)lowest + size};
  is_worker = gettid() != getpid();
  if (is_worker) allow(stack.begin, size);
}

/* A `nowait` construct runs on a helper thread. Starting it late exposes a missing wait. */
static void on_construct(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                         ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *target,
                         const void *code) {
  if (is_worker && endpoint == ompt_scope_begin) usleep(LATE_MICROSECONDS);
}

/* The host's frames lie above this one, and the kernel's will lie below. */
static void on_launch(ompt_scope_endpoint_t endpoint, ompt_data_t *target, ompt_id_t *operation,
                      unsigned teams) {
  in_kernel = endpoint == ompt_scope_begin;
  if (in_kernel) fputs("monitor: launch\n", stderr);
  if (is_worker) return;
  if (in_kernel)
    allow(stack.begin, (uintptr_t)__builtin_frame_address(0) - stack.begin);
  else
    forbid(stack.begin);
}

/* The device's blocks come from malloc, so `free` above sees them go. */
static void on_data(ompt_scope_endpoint_t endpoint, ompt_data_t *task, ompt_data_t *target,
                    ompt_id_t *operation, ompt_target_data_op_t kind, void *source,
                    int source_device, void *block, int device, size_t size, const void *code) {
  if (kind != ompt_target_data_alloc || endpoint != ompt_scope_end || !block) return;
  memset(block, POISON, size);
  allow((uintptr_t)block, size);
  fprintf(stderr, "monitor: allocation of %zu\n", size);
}

static int start(ompt_function_lookup_t lookup, int device, ompt_data_t *data) {
  ompt_set_callback_t subscribe = (ompt_set_callback_t)lookup("ompt_set_callback");
  subscribe(ompt_callback_thread_begin, (ompt_callback_t)on_thread);
  subscribe(ompt_callback_target_emi, (ompt_callback_t)on_construct);
  subscribe(ompt_callback_target_submit_emi, (ompt_callback_t)on_launch);
  subscribe(ompt_callback_target_data_op_emi, (ompt_callback_t)on_data);
  return 1;
}

static void finish(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {start, finish, {0}};
  libomp = library_of((void *)runtime);
  return &tool;
}
