#include "harness.h"

typedef struct { double x, y, z, mass; } Body;
static int n;
static Body *bodies;
static double *forces;

static void prepare(int scale) {
  n = 8192 / scale;
  bodies = (Body *)RANDOM(double, 4 * n, 0, 1), forces = RANDOM(double, 3 * n, 0, 0);
}

static void run(void) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    double fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
      double x = bodies[j].x - bodies[i].x, y = bodies[j].y - bodies[i].y;
      double z = bodies[j].z - bodies[i].z, square = x * x + y * y + z * z + 0.01;
      double pull = bodies[j].mass / (square * sqrt(square));
      fx += pull * x, fy += pull * y, fz += pull * z;
    }
    forces[3 * i] = fx, forces[3 * i + 1] = fy, forces[3 * i + 2] = fz;
  }
}

static double checksum(void) { return WEIGHTED(forces, 3 * n); }
