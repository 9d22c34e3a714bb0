#include "product.h"

void matmul(int n, const double *a, const double *b, double *c) {
  if (!program) build("#include \"product.cl\"");
  size_t bytes = sizeof(double) * n * n;
  cl_mem result = buffer(2, bytes, NULL);
  product(n, n, n, 0, 1, buffer(0, bytes, a), buffer(1, bytes, b), result, 0, 0, 0);
  fetch(result, bytes, c);
}
