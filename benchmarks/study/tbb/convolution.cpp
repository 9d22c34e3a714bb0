#include <tbb/parallel_for.h>

#include "../blocks/row.h"

extern "C" void convolution(int n, int size, const float *image, const float *weights, float *out) {
  int width = n - size + 1;
  tbb::parallel_for(0, width,
                    [=](int i) { convolve_row(n, size, image + i * n, weights, out + i * width); });
}
