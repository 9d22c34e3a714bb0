/* The steps of a blocked LU that come before its product. `d` is the diagonal block. */
#include "product.h"

static void factor_diagonal(int n, int size, double *d) {
  for (int k = 0; k < size; k++)
    for (int i = k + 1; i < size; i++) {
      double factor = d[i * n + k] /= d[k * n + k];
      for (int j = k + 1; j < size; j++) d[i * n + j] -= factor * d[k * n + j];
    }
}

/* Solves `count` columns to the right of d, and as many rows below it, from offset `at`. */
static void solve_panels(int n, int at, int count, double *d) {
  for (int k = 0; k < WIDTH; k++) {
    for (int i = k + 1; i < WIDTH; i++)
#pragma omp simd
      for (int j = at; j < at + count; j++) d[i * n + j] -= d[i * n + k] * d[k * n + j];
    for (int i = at; i < at + count; i++) {
      double factor = d[i * n + k] /= d[k * n + k];
#pragma omp simd
      for (int j = k + 1; j < WIDTH; j++) d[i * n + j] -= factor * d[k * n + j];
    }
  }
}
