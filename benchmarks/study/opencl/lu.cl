#include "product.cl"

/* One group factors the diagonal block at (k, k), with an item for each row. */
kernel void diagonal(int n, int k, global double *a) {
  local double d[DEPTH][DEPTH + 1];
  int i = get_local_id(0), size = min(DEPTH, n - k);
  for (int j = 0; j < size && i < size; j++) d[i][j] = a[(k + i) * n + k + j];
  for (int p = 0; p < size; p++) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i > p && i < size) {
      double factor = d[i][p] /= d[p][p];
      for (int j = p + 1; j < size; j++) d[i][j] -= factor * d[p][j];
    }
  }
  for (int j = 0; j < size && i < size; j++) a[(k + i) * n + k + j] = d[i][j];
}

/* Each item solves one column to the right of that block, and one row below it. */
kernel void panels(int n, int k, global double *a) {
  global double *d = a + k * n + k;
  int at = DEPTH + get_global_id(0);
  if (k + at >= n) return;
  double column[DEPTH], row[DEPTH];
  for (int i = 0; i < DEPTH; i++) {
    double u = d[i * n + at], l = d[at * n + i];
    for (int p = 0; p < i; p++) u -= d[i * n + p] * column[p], l -= row[p] * d[p * n + i];
    d[i * n + at] = column[i] = u;
    d[at * n + i] = row[i] = l / d[i * n + i];
  }
}
