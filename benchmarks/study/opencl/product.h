#include "host.h"

static void product(int n, int size, int depth, int keep, double sign, cl_mem a, cl_mem b, cl_mem c,
                    int a_at, int b_at, int c_at) {
  static cl_kernel kernel;
  if (!kernel) kernel = kernel_named("product");
  SET(kernel, 0, n), SET(kernel, 1, size), SET(kernel, 2, depth), SET(kernel, 3, keep);
  SET(kernel, 4, sign), SET(kernel, 5, a), SET(kernel, 6, b), SET(kernel, 7, c);
  SET(kernel, 8, a_at), SET(kernel, 9, b_at), SET(kernel, 10, c_at);
  launch(kernel, (size + 7) / 8, (size + 15) / 16, 16, 1);
}
