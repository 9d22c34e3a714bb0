#include "../blocks/panels.h"

void lu(int n, double *a) {
#pragma omp parallel
  for (int k = 0; k < n; k += WIDTH) {
    double *d = a + k * n + k;
    int rest = n - k;
#pragma omp single
    factor_diagonal(n, least(WIDTH, rest), d);
#pragma omp for
    for (int at = WIDTH; at < rest; at += WIDTH) solve_panels(n, at, least(WIDTH, rest - at), d);
#pragma omp for collapse(2) schedule(dynamic)
    for (int i = WIDTH; i < rest; i += HEIGHT)
      for (int j = WIDTH; j < rest; j += WIDTH)
        add_product(n, least(HEIGHT, rest - i), least(WIDTH, rest - j), WIDTH, -1, d + i * n, d + j,
                    d + i * n + j);
  }
}
