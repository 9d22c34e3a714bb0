#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

extern "C" void pi(int n, double *result) {
  double step = 1.0 / n;
  auto add = [=](const tbb::blocked_range<int> &range, double sum) {
#pragma omp simd reduction(+: sum)
    for (int i = range.begin(); i < range.end(); i++) {
      double x = (i + 0.5) * step;
      sum += 4 / (1 + x * x);
    }
    return sum;
  };
  *result = step * tbb::parallel_reduce(tbb::blocked_range<int>(0, n), 0.0, add, std::plus<>());
}
