/* Each item keeps 8 by 16 results in registers. On a CPU, tiles in local memory were slower. */
enum { DEPTH = 32 };

/* c = keep * c + sign * a * b, for matrices that start at offsets and have rows n apart.
   The last items of a row read past its end, so b's buffer has 16 elements to spare. */
kernel void product(int n, int size, int depth, int keep, double sign, global const double *a,
                    global const double *b, global double *c, int a_at, int b_at, int c_at) {
  int row = get_global_id(0) * 8, column = get_global_id(1) * 16;
  if (row >= size) return;
  a += a_at, b += b_at + column, c += c_at + row * n + column;
  double16 sums[8] = {0};
  for (int k = 0; k < depth; k++) {
    double16 right = vload16(0, b + k * n);
#pragma unroll
    for (int r = 0; r < 8; r++) sums[r] += a[min(row + r, size - 1) * n + k] * right;
  }
#pragma unroll
  for (int r = 0; r < 8; r++) {
    double part[16];
    vstore16(sign * sums[r], 0, part);
    for (int j = 0; row + r < size && j < min(16, size - column); j++)
      c[r * n + j] = keep ? c[r * n + j] + part[j] : part[j];
  }
}
