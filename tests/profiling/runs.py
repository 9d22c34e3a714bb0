"""Run `offloom profile` as users do, and read what it reports."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.mapping.commands import line_of

PROFILE = (sys.executable, "-m", "offloom", "profile")
SETTINGS = {"OMP_WAIT_POLICY": "passive", "KMP_WARNINGS": "off"}
BYTES = 8 * 4096
"""Of the arrays that `ramp` makes."""

PRELUDE = """
#include <omp.h>
#define N 4096
static double *ramp(double step) {
  double *p = (double *)malloc(N * sizeof *p);
  for (int i = 0; i < N; i++) p[i] = i * step;
  return p;
}
"""

_COPY = re.compile(r"Copying data from (host|device) to \w+, .*?Size=(\d+)")


@dataclass
class Profiled:
    status: int
    output: str
    errors: str
    report: dict | None
    source: Path | None = None

    @property
    def found(self):
        """Each finding's kind, variable, line and count."""
        findings = self.report["findings"]
        return sorted((one["kind"], one["variable"], one["line"], one["count"]) for one in findings)

    def line(self, words):
        return line_of(self.source, words)

    def only(self, kind):
        (finding,) = (one for one in self.report["findings"] if one["kind"] == kind)
        return finding

    def assert_totals_are_the_runtimes(self):
        copies = _COPY.findall(self.errors)
        for name, side in (("to_device", "host"), ("from_device", "device")):
            sizes = [int(size) for own, size in copies if own == side]
            assert self.report["totals"][name] == {"count": len(sizes), "bytes": sum(sizes)}


def profile(folder, *command, options=(), given="", environment=None):
    path = folder / "report.json"
    path.unlink(missing_ok=True)
    done = subprocess.run(
        [*PROFILE, "--json", path, *options, "--", *command],
        input=given,
        capture_output=True,
        text=True,
        timeout=120,
        cwd=folder,
        env=os.environ | SETTINGS | (environment or {}),
    )
    assert "Traceback" not in done.stderr
    report = json.loads(path.read_text()) if path.exists() else None
    return Profiled(done.returncode, done.stdout, done.stderr, report)
