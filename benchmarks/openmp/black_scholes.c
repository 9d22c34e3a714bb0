#include "harness.h"

static int n;
static double *price, *strike, *years, *call;

static void prepare(int scale) {
  n = 4000000 / scale;
  price = RANDOM(double, n, 10, 50), strike = RANDOM(double, n, 10, 50);
  years = RANDOM(double, n, 1, 2), call = RANDOM(double, n, 0, 0);
}

static double normal(double x) { return 0.5 + 0.5 * erf(x * 0.7071067811865476); }

static void run(void) {
  double rate = 0.1, volatility = 0.2;
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    double spread = volatility * sqrt(years[i]);
    double d = (log(price[i] / strike[i]) + rate * years[i]) / spread + 0.5 * spread;
    call[i] = price[i] * normal(d) - strike[i] * exp(-rate * years[i]) * normal(d - spread);
  }
}

static double checksum(void) { return WEIGHTED(call, n); }
