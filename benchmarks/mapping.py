"""Time `offloom map` and `offloom check` on a generated solver, at growing sizes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STAGES = (10, 100, 1000)

STAGE = """
static void stage{n}(int n, int steps) {{
  double *u = calloc(n, sizeof *u), *v = malloc(n * sizeof *v), *force = calloc(n, sizeof *force);
  for (int t = 0; t < steps; t++) {{
    if (t % 10 == 0) force[t % n] = t;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < n; i++) v[i] = u[(i + 1) % n] + force[i];
    double *held = u;
    u = v;
    v = held;
    if (t % 100 == 0) report(u, n);
  }}
  report(u, n);
  free(u);
  free(v);
  free(force);
}}
"""
HEAD = """#include <stdio.h>
#include <stdlib.h>

static void report(const double *u, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += u[i];
  printf("%g\\n", sum);
}
"""


def program(stages):
    calls = "".join(f"  stage{n}(n, steps);\n" for n in range(stages))
    main = (
        f"int main(int argc, char **argv) {{\n  int n = atoi(argv[1]), steps = argc;\n{calls}}}\n"
    )
    return HEAD + "".join(STAGE.format(n=n) for n in range(stages)) + main


def measured(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "offloom", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"offloom {arguments[0]} failed")
    return f"{time.perf_counter() - start:8.2f} s {usage.ru_maxrss / 1024:6.0f} MiB"


def main():
    print(f"{'kernels':>8}{'lines':>8}{'map':>14}{'check of the result':>30}")
    with tempfile.TemporaryDirectory() as folder:
        for stages in STAGES:
            path = Path(folder, f"solver{stages}.c")
            path.write_text(text := program(stages))
            figures = measured("map", path, "-i"), measured("check", path)
            print(f"{stages:8}{len(text.splitlines()):8}", *figures)


if __name__ == "__main__":
    main()
