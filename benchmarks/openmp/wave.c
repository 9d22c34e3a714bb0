#include "harness.h"

static int n;
static float *present, *past, *speed;

static void prepare(int scale) {
  n = 16 + 240 / scale;
  present = RANDOM(float, n * n * n, 0, 1), past = RANDOM(float, n * n * n, 0, 1);
  speed = RANDOM(float, n * n * n, 0.01, 0.02);
}

static void step(float u[n][n][n], float old[n][n][n], float c[n][n][n]) {
  const float w[5] = {-8.541667f, 1.6f, -0.2f, 0.025396826f, -0.0017857143f};
#pragma omp parallel for
  for (int i = 4; i < n - 4; i++)
    for (int j = 4; j < n - 4; j++)
      for (int k = 4; k < n - 4; k++) {
        float sum = w[0] * u[i][j][k];
        for (int r = 1; r <= 4; r++)
          sum += w[r] * (u[i - r][j][k] + u[i + r][j][k] + u[i][j - r][k] + u[i][j + r][k] +
                         u[i][j][k - r] + u[i][j][k + r]);
        old[i][j][k] = 2 * u[i][j][k] - old[i][j][k] + c[i][j][k] * sum;
      }
}

static void run(void) {
  for (int t = 0; t < 5; t++) {
    step((void *)present, (void *)past, (void *)speed);
    step((void *)past, (void *)present, (void *)speed);
  }
}

static double checksum(void) { return WEIGHTED(present, n * n * n); }
