/* One thread's tile of a matrix product. The OpenMP and oneTBB versions both build on it. */
#include <string.h>

enum { HEIGHT = 256, WIDTH = 32, DEPTH = 128 };

static inline int least(int a, int b) { return a < b ? a : b; }

/* A row of sums stays in registers. GCC keeps those of an array of doubles in memory. */
#ifdef __AVX512F__
enum { LANES = 8, ROWS = 4 };
#else
enum { LANES = 4, ROWS = 1 };
#endif
typedef double vector __attribute__((vector_size(LANES * sizeof(double))));

/* c += sign * a * b, for up to WIDTH columns. Rows lie n apart in all three. */
static void add_product(int n, int height, int width, int depth, double sign, const double *a,
                        const double *b, double *c) {
  vector packed[DEPTH][WIDTH / LANES];
  double totals[ROWS][WIDTH];
  if (width < WIDTH) memset(packed, 0, sizeof packed);
  for (int first = 0; first < depth; first += DEPTH) {
    int count = least(DEPTH, depth - first);
    for (int k = 0; k < count; k++) memcpy(packed[k], b + (first + k) * n, width * sizeof *b);
    for (int i = 0; i < height; i += ROWS) {
      vector sums[ROWS][WIDTH / LANES] = {0};
      for (int k = 0; k < count; k++)
        for (int r = 0; r < ROWS; r++)
          for (int j = 0; j < WIDTH / LANES; j++)
            sums[r][j] += a[least(i + r, height - 1) * n + first + k] * packed[k][j];
      memcpy(totals, sums, sizeof sums);
      for (int r = 0; r < least(ROWS, height - i); r++)
        for (int j = 0; j < width; j++) c[(i + r) * n + j] += sign * totals[r][j];
    }
  }
}
