/* The profiler's probe. `offloom profile` preloads it into every process of the command, where it
   observes OpenMP's runtime. `ol.profile` loads it only to record with. Each file uses only those
   above it. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_ACQ_REL)

#include "events.h"
#include "stream.c"
#include "hashing.c"
#include "recorder.c"

#include "frees.c"
#include "directives.c"
#include "mappings.c"
#include "operations.c"
#include "kernels.c"
#include "tool.c"
#include "entries.c"

static void start_afresh(void) {
    forget_stream();
    forget_helpers();
    forget_texts();
}

__attribute__((constructor)) static void start_probe(void) {
    const char *given = getenv("OFFLOOM_PROFILE_FOLDER");
    sched_getaffinity(0, sizeof all_processors, &all_processors);
    pthread_atfork(lock_stream, unlock_stream, start_afresh);
    if (!given)
        return;
    offloom_record_in(given);
    note("loaded");
}

__attribute__((destructor)) static void end_probe(void) {
    if (header)
        header->has_ended = 1;
    if (!*folder)
        return;
    if (dlsym(RTLD_DEFAULT, "__kmpc_fork_call"))
        note("libomp");
    else if (dlsym(RTLD_DEFAULT, "GOMP_target_ext"))
        note("libgomp");
}
