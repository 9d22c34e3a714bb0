void pi(int n, double *result) {
  double step = 1.0 / n, sum = 0;
#pragma omp parallel for simd reduction(+: sum)
  for (int i = 0; i < n; i++) {
    double x = (i + 0.5) * step;
    sum += 4 / (1 + x * x);
  }
  *result = sum * step;
}
