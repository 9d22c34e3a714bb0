#include "harness.h"

static int n;
static float *in, *out;

static void prepare(int scale) {
  n = 4096 / scale;
  in = RANDOM(float, n * n, -3, 3), out = RANDOM(float, n * n, 0, 0);
}

static void run(void) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    float most = -INFINITY, sum = 0;
    for (int j = 0; j < n; j++)
      if (in[i * n + j] > most) most = in[i * n + j];
    for (int j = 0; j < n; j++) sum += out[i * n + j] = expf(in[i * n + j] - most);
    for (int j = 0; j < n; j++) out[i * n + j] /= sum;
  }
}

static double checksum(void) { return WEIGHTED(out, n * n); }
