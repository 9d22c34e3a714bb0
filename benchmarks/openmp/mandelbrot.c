#include "harness.h"

static int n, *counts;

static void prepare(int scale) {
  n = 2048 / scale;
  counts = RANDOM(int, n * n, 0, 0);
}

static void run(void) {
#pragma omp parallel for schedule(dynamic)
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double cx = -2 + 2.5 * j / n, cy = -1.25 + 2.5 * i / n, x = 0, y = 0;
      int count = 0;
      while (count < 200 && x * x + y * y <= 4) {
        double next = x * x - y * y + cx;
        y = 2 * x * y + cy, x = next;
        count++;
      }
      counts[i * n + j] = count;
    }
}

static double checksum(void) { return WEIGHTED(counts, n * n); }
