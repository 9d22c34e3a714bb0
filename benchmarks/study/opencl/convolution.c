#include "host.h"

void convolution(int n, int size, const float *image, const float *weights, float *out) {
  static cl_kernel kernel;
  if (!kernel) build("#include \"convolution.cl\""), kernel = kernel_named("convolution");
  size_t width = n - size + 1, bytes = sizeof(float) * width * width;
  cl_mem pixels = buffer(0, sizeof(float) * n * n, image), result = buffer(2, bytes, NULL);
  cl_mem filter = buffer(1, sizeof(float) * size * size, weights);
  SET(kernel, 0, n), SET(kernel, 1, size);
  SET(kernel, 2, pixels), SET(kernel, 3, filter), SET(kernel, 4, result);
  launch(kernel, (width + 31) / 32, width, 64, 2);
  fetch(result, bytes, out);
}
