#include <tbb/parallel_for.h>

#include "../blocks/panels.h"

extern "C" void lu(int n, double *a) {
  const int width = WIDTH, height = HEIGHT;
  for (int k = 0; k < n; k += width) {
    double *d = a + k * n + k;
    int rest = n - k;
    factor_diagonal(n, least(width, rest), d);
    tbb::parallel_for(width, rest, width,
                      [=](int at) { solve_panels(n, at, least(width, rest - at), d); });
    tbb::parallel_for(width, rest, height, [=](int i) {
      tbb::parallel_for(width, rest, width, [=](int j) {
        add_product(n, least(height, rest - i), least(width, rest - j), width, -1, d + i * n, d + j,
                    d + i * n + j);
      });
    });
  }
}
