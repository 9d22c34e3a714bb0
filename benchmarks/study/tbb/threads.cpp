// Part of the harness: oneTBB reads no setting, so this gives it as many threads as the others have.
#include <cstdlib>
#include <tbb/global_control.h>

static tbb::global_control limit(tbb::global_control::max_allowed_parallelism,
                                 std::atoi(std::getenv("OMP_NUM_THREADS")));
