#include "harness.h"

static int n, counts[256];
static unsigned char *bytes;

static void prepare(int scale) {
  n = 64000000 / scale / scale;
  bytes = RANDOM(unsigned char, n, 0, 256);
}

static void run(void) {
#pragma omp parallel for reduction(+: counts[0:256])
  for (int i = 0; i < n; i++) counts[bytes[i]]++;
}

static double checksum(void) { return WEIGHTED(counts, 256); }
