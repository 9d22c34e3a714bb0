#include "harness.h"

static int n;
static double *a, *b, *c;

static void prepare(int scale) {
  n = 1000 / scale;
  a = RANDOM(double, n * n, 0, 1), b = RANDOM(double, n * n, 0, 1), c = RANDOM(double, n * n, 0, 0);
}

static void run(void) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static double checksum(void) { return WEIGHTED(c, n * n); }
