#include "host.h"

void pi(int n, double *result) {
  static cl_kernel kernel;
  if (!kernel) build("#include \"pi.cl\""), kernel = kernel_named("pi");
  double parts[256], sum = 0;
  cl_mem on_device = buffer(0, sizeof parts, NULL);
  SET(kernel, 0, n), SET(kernel, 1, on_device);
  launch(kernel, 256 * 64, 1, 64, 1);
  fetch(on_device, sizeof parts, parts);
  for (int i = 0; i < 256; i++) sum += parts[i];
  *result = sum / n;
}
