/* Each item makes 32 pixels of a row, which is at least that wide. The last run overlaps. */
kernel void convolution(int n, int size, global const float *image, constant float *weights,
                        global float *out) {
  int width = n - size + 1, i = get_global_id(1), j = 32 * get_global_id(0);
  if (i >= width || j >= width) return;
  j = min(j, width - 32);
  float16 low = 0, high = 0;
  for (int p = 0; p < size; p++)
    for (int q = 0; q < size; q++) {
      low += weights[p * size + q] * vload16(0, image + (i + p) * n + j + q);
      high += weights[p * size + q] * vload16(1, image + (i + p) * n + j + q);
    }
  vstore16(low, 0, out + i * width + j);
  vstore16(high, 1, out + i * width + j);
}
