#include "../blocks/product.h"

/* c holds zeros. */
void matmul(int n, const double *a, const double *b, double *c) {
#pragma omp parallel for collapse(2) schedule(dynamic)
  for (int i = 0; i < n; i += HEIGHT)
    for (int j = 0; j < n; j += WIDTH)
      add_product(n, least(HEIGHT, n - i), least(WIDTH, n - j), n, 1, a + i * n, b + j,
                  c + i * n + j);
}
