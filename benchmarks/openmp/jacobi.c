#include "harness.h"

static int n;
static double *u, *v;

static void prepare(int scale) {
  n = 2000 / scale;
  u = RANDOM(double, n * n, 0, 1), v = RANDOM(double, n * n, 0, 1);
}

static void run(void) {
  for (int t = 0; t < 100; t++) {
#pragma omp parallel for
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        v[i * n + j] = 0.25 * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] +
                               u[i * n + j + 1]);
    double *held = u;
    u = v, v = held;
  }
}

static double checksum(void) { return WEIGHTED(u, n * n); }
