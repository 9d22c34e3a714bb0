/* The runtime of programs that `offloom cc` builds. Each file uses only those above it.

   The host's memory is known as blocks. The device has one arena with a copy of each block that it
   has needed. Pointers keep the host's addresses on both sides, and kernels look them up. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "offloom.h"
#include "../probe/events.h"
#include "host.h"
#include "regions.h"

/* The linker sends the program's calls of these to `allocation.c`. */
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void __real_free(void *);
int __real_posix_memalign(void **, size_t, size_t);
#define malloc __real_malloc
#define calloc __real_calloc
#define realloc __real_realloc
#define free __real_free
#define posix_memalign __real_posix_memalign

#define OTHER_REMEDY ", or set OMP_TARGET_OFFLOAD=disabled to run on the host"
#define OFFLOOM_ALLOCATE(bytes) ({ void *memory; posix_memalign(&memory, 64, bytes) ? 0 : memory; })
#define OFFLOOM_FREE free

#include "driving.c"
#include "blocks.c"
#include "recording.c"
#include "arena.c"
#include "coherence.c"
#include "heap.c"
#include "host.c"
#include "mappings.c"
#include "threads.c"
#include "running.c"
#include "allocation.c"
