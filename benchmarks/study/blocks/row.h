/* One row of a convolution, at least RUN wide. The last run overlaps the one before it. */
enum { RUN = 64 };

static void convolve_row(int n, int size, const float *image, const float *weights, float *out) {
  int width = n - size + 1;
  for (int next = 0; next < width; next += RUN) {
    int first = next + RUN <= width ? next : width - RUN;
    float sums[RUN] = {0};
    for (int p = 0; p < size; p++)
      for (int q = 0; q < size; q++) {
        const float weight = weights[p * size + q], *pixels = image + p * n + first + q;
#pragma omp simd
        for (int j = 0; j < RUN; j++) sums[j] += weight * pixels[j];
      }
    for (int j = 0; j < RUN; j++) out[first + j] = sums[j];
  }
}
