#include "product.h"

void lu(int n, double *a) {
  static cl_kernel diagonal, panels;
  if (!program) {
    build("#include \"lu.cl\"");
    diagonal = kernel_named("diagonal"), panels = kernel_named("panels");
  }
  cl_mem m = buffer(0, sizeof(double) * n * n, a);
  for (int k = 0, next = 32; k < n; k = next, next += 32) {
    SET(diagonal, 0, n), SET(diagonal, 1, k), SET(diagonal, 2, m);
    launch(diagonal, 32, 1, 32, 1);
    if (next >= n) break;
    SET(panels, 0, n), SET(panels, 1, k), SET(panels, 2, m);
    launch(panels, n - next, 1, 32, 1);
    product(n, n - next, 32, 1, -1, m, m, m, next * n + k, k * n + next, next * n + next);
  }
  fetch(m, sizeof(double) * n * n, a);
}
