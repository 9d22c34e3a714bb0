/* OpenMP's constructs. All sums are of whole numbers, so their order does not show. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#define N 200

static double grid[N][N], column[N];
static int seed = 3;
#pragma omp threadprivate(seed)

static void orphaned(double *total) {
  double mine = 0;
#pragma omp for nowait
  for (int i = 0; i < N; i++) mine += column[i];
#pragma omp critical
  *total += mine;
#pragma omp barrier
}

int main(void) {
  int i, j, last = -1, most = -1, at = -1, all = 1, tickets = 0, bins[7] = {0}, counts[5] = {0};
  long product = 1, issued = 0, ranks[3] = {0};
  double total = 0, least = 1e9, halves[2] = {0};

#pragma omp parallel for collapse(2) lastprivate(last, j)
  for (i = 0; i < N; i++)
    for (j = N - 1; j >= 0; j--) grid[i][j] = last = (i * 7 + j * 3) % 101;
  printf("%d %d\n", last, j);

#pragma omp parallel private(j) copyin(seed)
  {
    for (int step = 0; step < 3; step++) {
#pragma omp for schedule(dynamic, 4) reduction(min: least)
      for (i = 0; i < N; i++) {
        column[i] = seed + step;
        for (j = 0; j < N; j++) column[i] += grid[j][i];
        if (column[i] < least) least = column[i];
      }
      orphaned(&total);
#pragma omp single
      printf("step %d: %.0f %.0f\n", step, total, least);
      if (total > 3e6) break;
    }
  }

#pragma omp parallel for reduction(+: bins[0:7]) reduction(&&: all) reduction(*: product)
  for (i = 0; i < N; i += 3) {
    int ticket;
    bins[i % 7] += i;
    all = all && column[i] > 0;
    product *= i % 50 ? 1 : 3;
#pragma omp atomic
    counts[i % 5]++;
#pragma omp atomic capture
    ticket = tickets++;
#pragma omp atomic
    issued += ticket;
#pragma omp critical
    if (column[i] + i * 1000 > most) most = column[i] + i * 1000, at = i;
  }
  printf("%d %d %d %ld %d %d %ld %d %d\n", bins[1], bins[6], all, product, counts[2], tickets,
         issued, most, at);

#pragma omp parallel num_threads(3) firstprivate(last)
  {
    int me = omp_get_thread_num();
    last += me;
#pragma omp for schedule(static, 2)
    for (i = 0; i < 20; i++) ranks[me] += i * last;
#pragma omp master
    all = omp_get_num_threads();
  }
  printf("%ld %ld %ld %d\n", ranks[0], ranks[1], ranks[2], all);

#pragma omp parallel for
  for (i = 0; i < N; i++) grid[i][9]++;
#pragma omp parallel
#pragma omp single
  total = grid[5][9];
  printf("%.0f\n", total);

  int is_first = 1, firsts = 0;
#pragma omp parallel for num_threads(3) firstprivate(is_first) reduction(+: firsts)
  for (i = 0; i < 21; i++) firsts += is_first, is_first = 0;
  printf("%d\n", firsts);

#pragma omp parallel sections
  {
    halves[0] = column[1];
#pragma omp section
    for (int k = 0; k < N; k++) halves[1] += grid[k][k];
  }
  printf("%.0f %.0f\n", halves[0], halves[1]);

#pragma omp target teams distribute map(tofrom: column) map(to: grid)
  for (i = 0; i < N; i++) {
    double row = 0;
#pragma omp parallel for reduction(+: row)
    for (int k = 0; k < N; k++) row += grid[i][k];
    column[i] = row;
  }
#pragma omp parallel for
  for (i = 0; i < N; i++)
    if (i == 77) printf("row %d: %.1f %s\n", i, column[i], "in all");
}
