#include "harness.h"

static int n;
static double pi;

static void prepare(int scale) { n = 200000000 / scale / scale; }

static void run(void) {
  double step = 1.0 / n, sum = 0;
#pragma omp parallel for reduction(+: sum)
  for (int i = 0; i < n; i++) {
    double x = (i + 0.5) * step;
    sum += 4 / (1 + x * x);
  }
  pi = sum * step;
}

static double checksum(void) { return pi; }
