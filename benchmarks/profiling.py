"""Time `offloom profile` on runs with a growing number of events. It needs clang-19."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.mapping import measured

EVENTS = (10**5, 10**6, 10**7)
EVENTS_PER_STEP = 8

PROGRAM = """
#include <stdlib.h>

int main(int argc, char **argv) {
  static double u[512], force[512];
  for (int i = 0; i < 512; i++) force[i] = i + 1;
  for (long t = atol(argv[1]); t > 0; t--) {
    if (t % 4 == 0) force[t % 512] += 1;
#pragma omp target map(tofrom: u) map(to: force)
    for (int i = 0; i < 512; i++) u[i] += force[i];
  }
}
"""


def built(folder):
    (folder / "steps.c").write_text(PROGRAM)
    library = subprocess.check_output(["clang-19", "-print-file-name=libomptarget.so"], text=True)
    flags = ["-O2", "-g", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"]
    rpath = f"-Wl,-rpath,{Path(library.strip()).resolve().parent}"
    subprocess.run(["clang-19", *flags, rpath, "steps.c", "-o", "steps"], cwd=folder, check=True)
    return folder / "steps"


def main():
    print(f"{'events':>11}{'alone':>9}{'with --json':>21}{'with --html too':>22}{'page':>11}")
    with tempfile.TemporaryDirectory() as name:
        program = built(folder := Path(name))
        report, page = folder / "report.json", folder / "page.html"
        measured("profile", "--", program, 1)  # Builds the probe.
        for events in EVENTS:
            command = [program, str(steps := events // EVENTS_PER_STEP)]
            start = time.perf_counter()
            subprocess.run(command, check=True)
            alone = time.perf_counter() - start
            plain = measured("profile", "--json", report, "--", *command)
            with_page = measured("profile", "--html", page, "--", *command)
            assert json.loads(report.read_text())["totals"]["launches"] == steps
            print(
                f"{events:11,}{alone:7.2f} s",
                plain,
                with_page,
                f"{page.stat().st_size / 1e6:7.1f} MB",
            )


if __name__ == "__main__":
    main()
