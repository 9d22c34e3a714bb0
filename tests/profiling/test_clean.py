"""Programs that move only what they must get no finding, whatever their data looks like."""

import pytest

PROGRAMS = {
    "a time loop with updates": """
        int main(void) {
          double *u = ramp(1), *v = ramp(0), *force = ramp(2);
        #pragma omp target data map(to: u[0:N]) map(alloc: v[0:N], force[0:N])
          for (int t = 0; t < 6; t++) {
            for (int i = 0; i < N; i++) force[i] = t + i;
        #pragma omp target update to(force[0:N])
        KERNEL
            for (int i = 0; i < N; i++) v[i] = u[(i + 1) % N] + force[i];
            double *held = u; u = v; v = held;
        #pragma omp target update from(u[0:N])
            show(u, N);
          }
        }""",
    "different arrays of zeros": """
        int main(void) {
          double *a = calloc(N, 8), *b = calloc(N, 8), *c = calloc(N, 8);
        KERNEL map(to: a[0:N], b[0:N]) map(tofrom: c[0:N])
          for (int i = 0; i < N; i++) c[i] += a[i] + b[i] + i;
          show(c, N);
        }""",
    "arrays that follow each other at one address": """
        __attribute__((noinline)) static void first(double *sum) {
          double p[N] = {0};
        KERNEL map(to: p)
          for (int i = 0; i < N; i++) sum[i] += p[i] + 1;
        }
        __attribute__((noinline)) static void second(double *sum) {
          double q[N] = {0};
        KERNEL map(to: q)
          for (int i = 0; i < N; i++) sum[i] += q[i] + 2;
        }
        int main(void) {
          double *sum = ramp(1);
        #pragma omp target data map(tofrom: sum[0:N])
          {
            first(sum);
            second(sum);
            double *a = ramp(5);
        KERNEL map(to: a[0:N])
            for (int i = 0; i < N; i++) sum[i] += a[i];
            free(a);
            double *b = ramp(5);
        KERNEL map(to: b[0:N])
            for (int i = 0; i < N; i++) sum[i] += b[i];
          }
          show(sum, N);
        }""",
    "a sum in each step": """
        int main(void) {
          double *a = ramp(1);
        #pragma omp target data map(to: a[0:N])
          for (int t = 0; t < 6; t++) {
            double sum = 0;
        KERNEL reduction(+: sum)
            for (int i = 0; i < N; i++) sum += a[i] += 1;
            printf("%g\\n", sum);
          }
        }""",
    "data that kernels reach through pointers": """
        typedef struct { double *x, *y; } Pair;
        int main(void) {
          Pair pair = {ramp(1), ramp(2)};
          double *rows[2] = {ramp(3), ramp(4)}, **m = rows;
        #pragma omp target enter data map(to: pair, pair.x[0:N], pair.y[0:N], m[0:2])
          for (int r = 0; r < 2; r++) {
        #pragma omp target enter data map(to: m[r][0:N])
          }
        KERNEL
          for (int i = 0; i < N; i++) pair.y[i] += pair.x[i] + m[i % 2][i];
        #pragma omp target update from(pair.y[0:N])
          show(pair.y, N);
        }""",
    "an array in chunks": """
        int main(void) {
          double *a = ramp(1);
          for (int at = 0; at < N; at += 512) {
        KERNEL map(tofrom: a[at:512])
            for (int i = at; i < at + 512; i++) a[i] += 1;
          }
          show(a, N);
        }""",
    "sections that do not start at 0": """
        int main(void) {
          double *a = ramp(1), *b = ramp(2);
        #pragma omp target data map(to: a[1:N - 2]) map(from: b[1:N - 2])
        KERNEL
          for (int i = 1; i < N - 1; i++) b[i] = a[i] + 1;
          show(b, N);
        }""",
    "a small object that is new in each call": """
        int main(void) {
          double *a = ramp(1);
        #pragma omp target data map(tofrom: a[0:N])
          for (int t = 0; t < 3; t++) {
            struct { double x, y, z; } shift = {t, 2 * t, 3 * t};
        KERNEL map(to: shift)
            for (int i = 0; i < N; i++) a[i] += shift.x + shift.y + shift.z;
          }
          show(a, N);
        }""",
    "halos that the host exchanges": """
        int main(void) {
          double *u = ramp(1);
        #pragma omp target data map(tofrom: u[0:N])
          for (int t = 0; t < 5; t++) {
            if (t) {
        #pragma omp target update from(u[64:64])
              memcpy(u + N - 64, u + 64, 64 * 8);
        #pragma omp target update to(u[N - 64:64])
            }
        KERNEL
            for (int i = 0; i < N; i++) u[i] = 1.5 * u[i] + 1;
          }
          show(u, N);
        }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_finding(profiled, name):
    run = profiled(PROGRAMS[name])
    assert (run.found, run.status, run.report["notes"]) == ([], 0, [])
    assert run.report["predicted_speedup"] == 1
    assert run.report["totals"]["launches"]
