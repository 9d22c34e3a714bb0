#include "harness.h"

static int n;
static double *given, *a;

static void prepare(int scale) {
  n = 1000 / scale;
  given = RANDOM(double, n * n, 0, 1), a = RANDOM(double, n * n, 0, 0);
  for (int i = 0; i < n; i++) given[i * n + i] += n;
}

static void run(void) {
#pragma omp parallel for
  for (int i = 0; i < n * n; i++) a[i] = given[i];
  for (int k = 0; k < n; k++) {
#pragma omp parallel for
    for (int i = k + 1; i < n; i++) {
      a[i * n + k] /= a[k * n + k];
      for (int j = k + 1; j < n; j++) a[i * n + j] -= a[i * n + k] * a[k * n + j];
    }
  }
}

static double checksum(void) { return WEIGHTED(a, n * n); }
