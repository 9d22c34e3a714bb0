"""Time five kernels in offloom beside hand-written OpenMP, oneTBB and OpenCL, and count lines."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.isolation import Failure, Worker, available_threads, level_field
from benchmarks.study.contenders import CONTENDERS, Contender, measure
from benchmarks.study.kernels import KERNELS
from benchmarks.timing import reference
from benchmarks.workload import Workload, disagreement

TIMEOUT = 120
HEADING = """\
Each cell is the fastest warm call, from host arrays to host arrays, and the lines of code.
A kernel's lines include the files that it shares with others; the total has each file once.
offloom's two columns are one source.
"""


def timed(
    contender: Contender, kernel: Workload, expected: dict, options: argparse.Namespace
) -> str:
    with Worker(TIMEOUT) as worker, tempfile.TemporaryDirectory() as scratch:
        seconds, actual = worker.run(
            measure, contender, kernel, options.size, options.seconds, Path(scratch)
        )
    if problem := disagreement(actual, expected, kernel.tolerance):
        raise Failure(f"WRONG: {problem}")
    return report.format_seconds(seconds)


def print_row(label: str, size: str, cells: list[str]) -> None:
    print(f"{label:12}{size:>11}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def study(kernels: list[Workload], options: argparse.Namespace) -> bool:
    """Print the table, and return whether all that could run was right."""
    with Worker(TIMEOUT) as worker:
        absent = {c.name: reason for c in CONTENDERS if (reason := worker.run(c.absence))}
        references = [worker.run(reference, kernel, options.size, None) for kernel in kernels]
    failures = {}
    print_row("kernel", "n", [contender.name for contender in CONTENDERS])
    for kernel, expected in zip(kernels, references, strict=True):
        cells = []
        for contender in CONTENDERS:
            try:
                is_absent = contender.name in absent
                time = "absent" if is_absent else timed(contender, kernel, expected, options)
            except Failure as failure:
                time, failures[f"{kernel.name}, {contender.name}"] = "FAILED", str(failure)
            cells.append(f"{time}{contender.lines([kernel]):5}")
        print_row(kernel.name, f"{getattr(kernel, options.size)[0]:,}", cells)
    print_row("all lines", "", [str(contender.lines(kernels)) for contender in CONTENDERS])
    for line in report.format_failures(absent | failures):
        print(line)
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    names = [kernel.name for kernel in KERNELS]
    add = parser.add_argument
    add("names", nargs="*", help=f"among {', '.join(names)} (default: all)")
    add("--small", action="store_true", help="sizes for checking the results, not for timing")
    add("--threads", type=int, default=available_threads(), help="for every contender")
    options = parser.parse_args()
    if unknown := set(options.names).difference(names):
        parser.error(f"no kernel is called {', '.join(sorted(unknown))}")
    options.size, options.seconds = ("small", 0.01) if options.small else ("large", 1.0)
    print(report.format_machine(report.describe_machine(options.threads, ("numpy", "offloom"))))
    print(HEADING)
    with level_field(options.threads):
        for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):  # before PoCL 4, and since
            os.environ[name] = str(options.threads)
        chosen = [kernel for kernel in KERNELS if kernel.name in (options.names or names)]
        return 0 if study(chosen, options) else 1


if __name__ == "__main__":
    sys.exit(main())
