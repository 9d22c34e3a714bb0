#include "harness.h"

static int n;
static float *image, *blurred;
static unsigned char *edges;

static void prepare(int scale) {
  n = 4096 / scale;
  image = RANDOM(float, n * n, 0, 1), blurred = RANDOM(float, n * n, 0, 0);
  edges = RANDOM(unsigned char, n * n, 0, 0);
}

static void run(void) {
  const float weights[3] = {0.25f, 0.5f, 0.25f};
#pragma omp parallel
  {
#pragma omp for
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++) {
        float sum = 0;
        for (int y = -1; y <= 1; y++)
          for (int x = -1; x <= 1; x++)
            sum += weights[y + 1] * weights[x + 1] * image[(i + y) * n + j + x];
        blurred[i * n + j] = sum;
      }
#pragma omp for
    for (int i = 2; i < n - 2; i++)
      for (int j = 2; j < n - 2; j++) {
        const float *p = blurred + i * n + j;
        float x = p[1 - n] + 2 * p[1] + p[1 + n] - p[-1 - n] - 2 * p[-1] - p[n - 1];
        float y = p[n - 1] + 2 * p[n] + p[n + 1] - p[-n - 1] - 2 * p[-n] - p[1 - n];
        edges[i * n + j] = sqrtf(x * x + y * y) > 0.5f;
      }
  }
}

static double checksum(void) { return WEIGHTED(edges, n * n); }
