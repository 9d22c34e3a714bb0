"""Time the workloads under NumPy, Numba and offloom, and check every result against NumPy's."""

import argparse
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from benchmarks import report
from benchmarks.contenders import CONTENDERS
from benchmarks.isolation import Failure, Worker, available_threads, level_field
from benchmarks.timing import Timing, measure
from benchmarks.workload import SIZES, Workload, disagreement
from benchmarks.workloads import all_workloads


def compare(
    workload: Workload,
    size: str,
    workers: dict[str, Worker],
    seconds: float,
    reused: dict[str, Timing],
) -> report.Row:
    row = report.Row(workload.name, workload.style, size, list(getattr(workload, size)))
    row.peers_reused = bool(reused)
    expected = None
    # NumPy comes first, and runs once even when its time is reused: it is the reference.
    for contender in ("NumPy", "offloom") if reused else CONTENDERS:
        budget = 0 if contender in reused else seconds
        try:
            timing, actual = workers[contender].run(measure, contender, workload, size, budget)
        except Failure as failure:
            row.failures[contender] = str(failure)
            if expected is None:
                break
            continue
        expected = expected or actual
        if problem := disagreement(actual, expected, workload.tolerance):
            row.failures[contender] = f"WRONG: {problem}"
        else:
            row.timings[contender] = timing
    row.timings.update(reused)
    return row


def labels(workload: Workload) -> set[str]:
    return {workload.name, workload.field, workload.style}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="workloads, fields, 'loops' or 'arrays' (default: all)")
    add("--list", action="store_true", help="name the workloads and stop")
    add("--size", choices=SIZES, action="append", help="may be repeated (default: small, large)")
    add("--threads", type=int, default=available_threads(), help="for every contender")
    add("--seconds", type=float, default=0.2, help="time spent on each measurement")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--reuse", type=Path, metavar="FILE", help="take the peers' times from an earlier --json")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    names = set(options.names)
    workloads = [w for w in all_workloads() if not names or names & labels(w)]
    if unknown := names.difference(*map(labels, workloads)):
        parser.error(f"no workload or field is called {', '.join(sorted(unknown))}; see --list")
    if options.list:
        print("\n".join(f"{w.name:20}{w.style:8}{w.field}" for w in workloads))
        return 0
    if options.threads < 1 or options.seconds <= 0:
        parser.error("--threads and --seconds must be positive")
    if not (find_spec("numba") and find_spec("scipy")):
        parser.error("install numba, and scipy for its `@`; `./run benchmarks` does both")
    machine = report.describe_machine(options.threads)
    try:
        earlier = report.load_peer_timings(options.reuse, machine) if options.reuse else {}
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot reuse {options.reuse}: {error}")

    print(report.format_machine(machine), report.HEADING, sep="\n", flush=True)
    sizes = options.size or ["small", "large"]
    rows = []
    with level_field(options.threads), ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(timeout=60)) for name in CONTENDERS}
        for workload in workloads:
            for size in sizes:
                reused = earlier.get((workload.name, *getattr(workload, size)), {})
                rows.append(compare(workload, size, workers, options.seconds, reused))
                print(report.format_row(rows[-1], compiled_here=size == sizes[0]), flush=True)
    print(f"\n{report.format_summary(rows)}")
    if options.json:
        report.save(options.json, machine, rows)
    return 1 if any(row.failures for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
