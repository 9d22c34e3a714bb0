#include "host.h"

void histogram(int n, const unsigned char *bytes, long *counts) {
  static cl_kernel kernel;
  if (!kernel) build("#include \"histogram.cl\""), kernel = kernel_named("histogram");
  cl_device_type type;
  CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
  int bins[256] = {0}, items = type & CL_DEVICE_TYPE_CPU ? 1 : 256;
  cl_mem data = buffer(0, n, bytes), result = buffer(1, sizeof bins, bins);
  SET(kernel, 0, n), SET(kernel, 1, data), SET(kernel, 2, result);
  launch(kernel, 256 * items, 1, items, 1);
  fetch(result, sizeof bins, bins);
  for (int bin = 0; bin < 256; bin++) counts[bin] = bins[bin];
}
