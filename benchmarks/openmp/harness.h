/* A workload defines `prepare`, `run` and `checksum`. The program prints the checksum after one run,
   and then the fastest time of several. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void prepare(int scale), run(void);
static double checksum(void);
#ifdef BY_HAND
static void run_by_hand(void);
#define RUN run_by_hand
#else
#define RUN run
#endif

static double uniform(void) {
  static unsigned long state = 1;
  state = state * 6364136223846793005UL + 1442695040888963407UL;
  return (state >> 11) * 0x1p-53;
}

#define RANDOM(type, count, low, high)                                                            \
  ({                                                                                              \
    type *made = (type *)malloc((count) * sizeof(type));                                          \
    for (long at = 0; at < (count); at++) made[at] = (low) + ((high) - (low)) * uniform();        \
    made;                                                                                         \
  })

#define WEIGHTED(array, count)                                                                    \
  ({                                                                                              \
    double total = 0;                                                                             \
    for (long at = 0; at < (count); at++) total += fabs((double)(array)[at]) * (at % 7 + 1);      \
    total;                                                                                        \
  })

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* The argument divides the sizes. */
int main(int argc, char **argv) {
  prepare(argc > 1 ? atoi(argv[1]) : 1);
  RUN();
  double sum = checksum(), best = 1e9;
  for (int repeat = 0; repeat < 4; repeat++) {
    double start = now();
    RUN();
    best = fmin(best, now() - start);
  }
  printf("%.17g %.9f\n", sum, best);
}
