/* C inside a region. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { float x, y; short tag[3]; } Point;
enum { RED = 2, BLUE = -1 };

static Point moved(Point p, float by) {
  p.x += by;
  return p;
}

static void split(int n, int *high, int *low) { *high = n / 10, *low = n % 10; }

static int classify(int n) {
  static const int table[] = {4, 8, 15};
  switch (n % 5) {
  case 0: return table[1];
  case RED: n += 100;
  case BLUE: n *= 2; break;
  default:
    if (n > 20) goto done;
    do n += 7; while (n < 10);
  }
  n++;
done:
  return n;
}

static void fill(int n, int m, long out[n][m], const Point *points) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    int k = i - 20, high, low, scratch[m];
    uint32_t hash = 2166136261u;
    unsigned char small = 250;
    bool odd = k & 1 ? 256 : 0;
    Point pair[2] = {{1, 2, {3}}, moved(points[i], 0.5f)}, other = {.y = 9};
    const Point *p = k < 0 ? points : points + i;
    long *row = out[i];
    memset(scratch, 0, sizeof scratch);
    for (int *q = scratch; q < scratch + m; q += 2) *q = q - scratch;
    for (int b = 0; b < 4; b++) hash = (hash ^ (k >> b)) * 16777619u;
    split(k, &high, &low);
    small += i;
    for (size_t tries = 0; tries < SIZE_MAX; tries++)
      if (++small % 4 == 0) break;
    *row++ = high * 100 + low + odd;
    *row++ = hash % 1000 + small + (k < 3u);
    *row++ = classify(k) + scratch[i % m];
    *row++ = pair[1].x * 2 + pair[0].tag[0] + pair[0].tag[2] + other.x + other.y + p->tag[1];
    *row++ = lround(k / 2.0) + fmax(k, NAN) + sqrt(k * k) + abs(k) + (int)floorf(k * 0.3f);
    for (high = 9; high > 0 && high != i; high -= 2) continue;
    *row = high + (k && 100 / k > 7) + -k % 3 + (~k << 2 & 0xff);
  }
}

int main(int argc, char **argv) {
  int n = 44 + argc, m = 6;
  long out[n][m];
  Point *points = malloc(n * sizeof *points);
  for (int i = 0; i < n; i++) points[i] = (Point){i, -i, {1, i, 3}};
  fill(n, m, out, points);
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) printf("%ld%c", out[i][j], j + 1 < m ? ' ' : '\n');
}
