/* The device library: what stands between generated host code and a CUDA or OpenCL driver.

   It is built only when a device or an `ol.Array` is first used, and joins the support library's
   calls through `DeviceHooks`. Each file uses only those above it. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "offloom.h"
#include "../python_abi.h"
#include "../tables.h"
#include "../state.h"
#include "../arrays.h"
#include "../interpreter.c"
#include "../probe/events.h"

#include "byte_sets.c"
#include "sections.c"

#include "backend.h"
#include "cuda.c"
#include "opencl.c"

#include "session.h"
#include "boxes.c"
#include "queue.c"
#include "tracing.c"
#include "pool.c"
#include "transfers.c"
#include "mirrors.c"
#include "launches.c"
#include "shadows.c"
#include "residents.c"
#include "claims.c"
#include "calls.c"
#include "exports.c"
