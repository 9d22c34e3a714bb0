/* Data that is reached through pointers, and that host and device change in turn. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#define N 40

typedef struct Node { long value; struct Node *next, *child; } Node;
typedef struct { int n; double *old, *new, **rows; } Field;

static long shared_row[N];

static long peek(const Node *node) { return node->value; }

int main(void) {
  Field field = {N, calloc(N, 8), calloc(N, 8), malloc(N * sizeof(double *))}, *f = &field;
  for (int i = 0; i < N; i++) {
    field.rows[i] = (double *)malloc(N * sizeof(double)) - 1;
    for (int j = 1; j <= N; j++) field.rows[i][j] = i + j;
  }
  for (int t = 0; t < 3; t++) {
#pragma omp parallel for
    for (int i = 0; i < f->n; i++) {
      f->new[i] = f->old[i];
      for (int j = 1; j <= f->n; j++) f->new[i] += f->rows[i][j]++;
    }
    double *held = field.old;
    field.old = field.new, field.new = held;
    field.rows[t][5] = -field.old[t];
  }
  printf("%.0f %.0f %.0f\n", field.old[0], field.old[N - 1], field.rows[7][7]);

  /* Rings that share one child, which is on the stack. */
  Node child = {1000}, *rings[N];
  for (int i = 0; i < N; i++) {
    Node *tail = rings[i] = malloc(sizeof(Node));
    *tail = (Node){i, tail, &child};
    for (int k = 0; k < i % 4; k++) {
      Node *node = malloc(sizeof(Node));
      *node = (Node){k, rings[i], NULL};
      tail = tail->next = node;
    }
  }
  for (int t = 0; t < 2; t++) {
#pragma omp parallel for
    for (int i = 0; i < N; i++) {
      Node *node = rings[i];
      do {
        shared_row[i] += node->value++ + (node->child ? node->child->value : 0);
        node = node->next;
      } while (node != rings[i]);
      rings[i] = node->next;
    }
    child.value = peek(rings[3]);
    free(rings[0]);
    *(rings[0] = malloc(sizeof(Node))) = (Node){-5};
    rings[0]->next = rings[0];
  }
  printf("%ld %ld %ld %ld\n", shared_row[0], shared_row[7], rings[7]->value, child.value);

  long *mapped = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#pragma offloom extent(mapped[0:N])
  long *from = shared_row, *to = shared_row + N / 2;
#pragma omp parallel for
  for (int i = 0; i < N / 2; i++)
    for (int k = 0; k < 2; k++) mapped[i] += to[i] += from[i];
  printf("%ld %ld\n", mapped[3], shared_row[N - 1]);
}
