#include "../blocks/row.h"

void convolution(int n, int size, const float *image, const float *weights, float *out) {
  int width = n - size + 1;
#pragma omp parallel for
  for (int i = 0; i < width; i++) convolve_row(n, size, image + i * n, weights, out + i * width);
}
