"""Time offloom, CuPy, Numba-CUDA, JAX and torch.compile on a GPU, and check them against NumPy."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.gpu import report, timing
from benchmarks.gpu.contenders import CONTENDERS, PEERS
from benchmarks.gpu.workloads import WORKLOADS, GpuWorkload
from benchmarks.isolation import Failure, Worker, available_threads, level_field
from benchmarks.report import describe_machine, format_failures, format_machine, save
from benchmarks.workload import SIZES, disagreement

START_LIMIT = 120
CALL_LIMIT = 45
PATIENCE = 60
"""Seconds that a peer may spend on failures before it is left out."""


class Field:
    """The contenders' processes, under one deadline."""

    def __init__(self, workers: dict[str, Worker], device: str, budget: float) -> None:
        self.workers, self.device = workers, device
        self.deadline = time.monotonic() + budget
        self.absent: dict[str, str] = {}
        self._lost: Counter[str] = Counter()

    def start(self) -> dict[str, str]:
        """Return the versions of the contenders that work here; the others become absent."""
        return self._together(self.workers, self.absent, timing.start, limit=START_LIMIT)

    def compare(self, workload: GpuWorkload, size: str, seconds: float) -> report.Row:
        row = report.Row(workload.name, workload.style, list(getattr(workload, size)))
        for peer in PEERS:
            if self._lost[peer] > PATIENCE:
                self.absent.setdefault(peer, f"left out after {PATIENCE} s of failures")
        failures = row.failures = dict(self.absent)
        present = [name for name in self.workers if name not in self.absent]
        prepared = self._together(present, failures, timing.prepare, workload, size)
        expected, row.bytes = prepared.pop("NumPy", (None, 0))
        for name, (actual, _) in prepared.items():
            if expected is None:
                failures[name] = "not timed, for want of NumPy's result"
            elif problem := disagreement(actual, expected, workload.tolerance):
                failures[name] = f"WRONG: {problem}"
            elif measured := self._ask(name, failures, timing.measure, seconds):
                row.timings[name] = measured
        if "offloom" in row.timings:
            row.totals = self._ask("offloom", failures, timing.profile) or {}
        return row

    def _together(
        self, names: Iterable[str], failures: dict, function: Callable, *arguments, limit=CALL_LIMIT
    ) -> dict:
        def ask(name: str) -> Any:
            return self._ask(name, failures, function, name, self.device, *arguments, limit=limit)

        with ThreadPoolExecutor(len(self.workers)) as threads:
            answers = dict(zip(names, threads.map(ask, names), strict=True))
        return {name: answer for name, answer in answers.items() if answer is not None}

    def _ask(
        self, name: str, failures: dict, function: Callable, *arguments, limit=CALL_LIMIT
    ) -> Any:
        """Return what `function` gives in that contender's process, or note why there is none."""
        start = time.monotonic()
        if start >= self.deadline:
            failures[name] = "out of time"
            return None
        try:
            limit = min(limit, self.deadline - start)
            return self.workers[name].run(function, *arguments, timeout=limit)
        except Failure as failure:
            failures[name] = str(failure)
            self.workers[name].close()  # a fault in a kernel spoils the process's CUDA context
            self._lost[name] += time.monotonic() - start
            return None


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"any of {', '.join(w.name for w in WORKLOADS)} (default: all)")
    add("--device", default="cuda", help="offloom's; the peers use CUDA unless this is 'cpu'")
    add("--size", choices=SIZES, default="large", help="the targets are meant for 'large'")
    add("--seconds", type=float, default=0.2, help="time spent on each measurement")
    add("--budget", type=float, default=480, metavar="SECONDS", help="then stop and sum up")
    add("--json", type=Path, metavar="FILE", help="also write the results there, after every row")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    workloads = [w for w in WORKLOADS if not options.names or w.name in options.names]
    if unknown := set(options.names).difference(w.name for w in workloads):
        parser.error(f"no workload is called {', '.join(sorted(unknown))}; see --help")
    if options.seconds <= 0 or options.budget <= 0:
        parser.error("--seconds and --budget must be positive")

    rows = []
    with level_field(available_threads()), ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(CALL_LIMIT)) for name in CONTENDERS}
        field = Field(workers, options.device, options.budget)
        machine = describe_machine(available_threads(), packages=())
        machine |= {"device": options.device, "size": options.size, **field.start()}
        explained = dict(field.absent)
        print(format_machine(machine), *format_failures(explained), sep="\n")
        print(report.HEADING, flush=True)
        for workload in workloads:
            if time.monotonic() >= field.deadline:
                print(f"{workload.name:19}NOT RUN: out of time")
                continue
            rows.append(field.compare(workload, options.size, options.seconds))
            print(report.format_row(rows[-1], explained), flush=True)
            explained |= field.absent
            if options.json:
                save(options.json, machine, rows)
        print(f"\n{report.format_summary(rows)}", flush=True)
    return int(len(rows) < len(workloads) or any(row.failures for row in rows))


if __name__ == "__main__":
    sys.exit(main())
