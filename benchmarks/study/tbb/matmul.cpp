#include <tbb/parallel_for.h>

#include "../blocks/product.h"

// c holds zeros.
extern "C" void matmul(int n, const double *a, const double *b, double *c) {
  tbb::parallel_for(0, n, int(HEIGHT), [=](int i) {
    tbb::parallel_for(0, n, int(WIDTH), [=](int j) {
      add_product(n, least(HEIGHT, n - i), least(WIDTH, n - j), n, 1, a + i * n, b + j,
                  c + i * n + j);
    });
  });
}
