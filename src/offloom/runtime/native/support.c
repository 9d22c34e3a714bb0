/* The support library: what stands between a Python call and generated code.

   It is built on the user's machine while the first function compiles, so it is one translation
   unit with few headers. Only `launch` uses OpenMP, and it builds without. */

#define _DEFAULT_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "offloom.h"
#include "python_abi.h"
#include "tables.h"
#include "state.h"
#include "arrays.h"

#include "interpreter.c"
#include "references.c"
#include "memory.c"
#include "launch.c"
#include "arguments.c"
#include "templates.c"
#include "outcomes.c"
#include "entry.c"
