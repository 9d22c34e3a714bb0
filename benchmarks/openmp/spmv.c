#include "harness.h"

static int n, *starts, *columns;
static double *values, *x, *y;

static void prepare(int scale) {
  n = 1000000 / scale / scale;
  starts = RANDOM(int, n + 1, 0, 0);
  for (int i = 0; i < n; i++) starts[i + 1] = starts[i] + (int)(8 / sqrt(uniform() + 1e-6));
  columns = RANDOM(int, starts[n], 0, n), values = RANDOM(double, starts[n], 0, 1);
  x = RANDOM(double, n, 0, 1), y = RANDOM(double, n, 0, 0);
}

static void run(void) {
#pragma omp parallel for schedule(dynamic, 1024)
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int k = starts[i]; k < starts[i + 1]; k++) sum += values[k] * x[columns[k]];
    y[i] = sum;
  }
}

static double checksum(void) { return WEIGHTED(y, n); }
