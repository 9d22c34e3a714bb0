/* What a program without Python needs to drive a device. */

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
enum { MOST_AXES = 4 };
typedef void Object;

#include "../device/byte_sets.c"
#include "../device/sections.c"
#include "../device/backend.h"
#include "../device/cuda.c"
#include "../device/opencl.c"
#include "opening.c"
