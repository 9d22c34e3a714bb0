"""Seeded OpenMP C programs without races or undefined behaviour.

Regions and the host's code take turns at arrays that are reached in different ways. Unsigned sums
do not depend on their order, so every schedule prints the same.
"""

import random

N = 24
ARRAYS = ("table[{}]", "heap[{}]", "stack[{}]", "box->cells[{}]", "rows[({0}) / 4][({0}) % 4]")
"""Each has N elements."""
TYPES = ("int", "unsigned", "long", "unsigned char", "short", "unsigned long")
OPENING = f"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define N {N}
static unsigned table[N];
typedef struct {{ int n; unsigned *cells; }} Box;
static unsigned mix(unsigned a, unsigned *b) {{
  if (a % 3 == 0) return *b += a;
  for (int k = 0; k < 3; k++) if ((a >> k) & 1) return a * 31 + k;
  return *b;
}}
static void bump(unsigned *p, int n) {{ while (n--) *p++ += n; }}
int main(void) {{
  unsigned stack[N], *heap = malloc(sizeof table), **rows = malloc(N / 4 * sizeof *rows);
  unsigned total = 1, shared = 2, x, y, *held;
  Box own = {{N, malloc(sizeof table)}}, *box = &own;
  int i, j;
  for (i = 0; i < N / 4; i++) rows[i] = malloc(4 * sizeof **rows);
  for (i = 0; i < N; i++) {" = ".join(array.format("i") for array in ARRAYS)} = i * 2654435761u;
"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.readable, self.names = ARRAYS, ["total"]

    def value(self, depth=2):
        """Of any integer type, computed without signed overflow."""
        if not depth or self.random.random() < 0.15:
            return self.pick([*self.names, "shared", str(self.random.randrange(-9, 99))])
        a, b, c = (self.value(depth - 1) for _ in range(3))
        return self.pick(
            [
                f"((unsigned){a} {self.pick('+-*')} (unsigned){b})",
                f"({a} {self.pick(['&', '|', '^', '<', '>=', '==', '&&', '||'])} {b})",
                f"({self.pick(TYPES)}){a}",
                f"((short){a} {self.pick('/%*-')} ((signed char){b} | 1))",
                f"({a} >> ({b} & 7))",
                f"({a} ? {b} : {c})",
                self.pick(self.readable).format(f"(unsigned){a} % N"),
            ]
        )

    def statement(self, depth=2):
        """It changes only x, y and j."""
        target, value = self.pick("xy"), self.value()
        simple = [
            f"{target} {self.pick(['=', '+=', '^=', '*='])} {value};",
            f"x = mix({value}, &y);",
        ]
        if not depth:
            return self.pick(simple)
        first, second = self.statement(depth - 1), self.statement(depth - 1)
        k, jump = f"k{depth}", self.pick(["break", "continue"])
        heading = self.pick(
            [f"0; {k} < 3; {k}++", f"7; {k} >= 2; {k} -= 2", f"1; {k} < 9; {k} *= 2"]
        )
        return self.pick(
            [
                *simple,
                f"if ({value}) {{ {first} }} else {{ {second} }}",
                f"for (int {k} = {heading}) {{ {first} if ({value} & 1) {jump}; y += {k}; }}",
                f"switch ({value} & 3) {{ case 0: {first} case 1: {second} break; default: x++; }}",
                f"for (j = 0; j < 5; j++) if ((x >> j) & 1) break; y += j; {first}",
                f"{{ unsigned few[3] = {{x, y}}; few[y % 3] += {value}; x = few[x % 3]; }}",
            ]
        )

    def loop(self, ending=""):
        written = self.pick(ARRAYS)
        self.readable, self.names = [a for a in ARRAYS if a != written], ["i"]
        start = f"x = {self.value()}; y = {written.format('i')};"
        self.names = ["i", "x", "y"]
        heading = self.pick(["0; i < N; i++", "box->n - 2; i > 2; i--", "1; i <= N - 1; i += 3"])
        store = f"{self.pick(['', 'if (y & 4) '])}{written.format('i')} = x + y;"
        return f"for (i = {heading}) {{ {start} {self.statement()} {store} {ending} }}"

    def region(self):
        own, xor = "private(x, y, j)", "reduction(^: total)"
        parts = [
            lambda: f"#pragma omp for {self.pick(['', 'schedule(static, 2)'])}\n{self.loop()}",
            lambda: f"#pragma omp for reduction(+: total)\n{self.loop('total += y;')}",
            lambda: f"#pragma omp for\n{self.loop('mine += x;')}",
            lambda: f"#pragma omp single\nshared += total + {self.pick(ARRAYS).format(3)};",
            lambda: f"for (int t = 0; t < 2; t++) {{\n#pragma omp for\n{self.loop()}\n}}",
        ]
        gather = self.pick(["atomic", "critical"])
        return self.pick(
            [
                lambda: f"#pragma omp parallel for {own}\n{self.loop()}",
                lambda: f"#pragma omp parallel for {own} {xor}\n{self.loop('total ^= x;')}",
                lambda: (
                    f"#pragma omp parallel for {own}\n"
                    + self.loop(f"\n#pragma omp {gather}\ntotal += x;")
                ),
                lambda: "\n".join(
                    [
                        f"#pragma omp parallel {own} {self.pick(['', 'num_threads(3)'])}",
                        "{ unsigned mine = 0;",
                        *(self.pick(parts)() for _ in range(3)),
                        f"#pragma omp barrier\n#pragma omp {gather}\ntotal += mine; }}",
                    ]
                ),
            ]
        )()

    def host(self):
        self.readable, self.names = ARRAYS, ["total"]
        array, at = self.pick(ARRAYS), self.random.randrange(N)
        return self.pick(
            [
                f"{array.format(at)} += {self.value()};",
                f"for (i = {at}; i < N; i++) {array.format('i')} ^= {self.value()};",
                f"bump(&{array.format(at // 4 * 4)}, 4);",
                f"memcpy(&{array.format(4)}, &{self.pick(ARRAYS).format(12)}, 4 * sizeof x);",
                "held = heap, heap = own.cells, box->cells = held;",
                "held = rows[1], rows[1] = rows[4], rows[4] = held;",
                "rows[2] = realloc(rows[2], 999); heap = realloc(heap, 9999);",
                f'printf("%u\\n", {array.format(at)});',
            ]
        )


def program(seed, steps=8):
    writer = _Writer(seed)
    body = (
        writer.region() if step % 2 else f"{writer.host()}\n{writer.host()}"
        for step in range(steps)
    )
    shown = ", ".join(array.format("i") for array in ARRAYS)
    closing = f'for (i = 0; i < N; i++) printf("{"%u " * 7}\\n", total, shared, {shown});'
    return "\n".join(
        [OPENING, "for (int round = 0; round < 2; round++) {", *body, "}", closing, "}\n"]
    )
