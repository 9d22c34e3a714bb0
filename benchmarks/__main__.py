"""Time the workloads under offloom and its peers, and check every result against NumPy's."""

import argparse
import sys
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks import report
from benchmarks.contenders import CONTENDERS
from benchmarks.isolation import Failure, Worker, available_threads, level_field
from benchmarks.timing import Timing, measure, reference
from benchmarks.workload import SIZES, Workload, disagreement
from benchmarks.workloads import all_workloads

USUAL_SIZES = {"suite": ["small", "large"], "plain": ["large", "odd"]}


def compare(
    workload: Workload,
    size: str,
    workers: dict[str, Worker],
    options: argparse.Namespace,
    earlier: dict[tuple, dict[str, Timing]],
) -> report.Row:
    parameters, program = list(getattr(workload, size)), getattr(workload, "program", None)
    row = report.Row(workload.name, workload.style, size, parameters, program)
    stored = earlier.get((workload.name, *parameters), {})
    row.peers_reused = stored.keys() == set(workload.peers)
    if row.peers_reused:
        row.timings.update(stored)
    try:
        expected = workers["NumPy"].run(reference, workload, size, options.references)
    except Failure as failure:
        row.failures["NumPy"] = str(failure)
        return row
    for contender in (*(() if row.peers_reused or options.alone else workload.peers), "offloom"):
        try:
            timing, actual = workers[contender].run(
                measure, contender, workload, size, options.seconds
            )
        except Failure as failure:
            row.failures[contender] = str(failure)
            continue
        if problem := disagreement(actual, expected, workload.tolerance):
            row.failures[contender] = f"WRONG: {problem}"
        else:
            row.timings[contender] = timing
    return row


def workloads_in(name: str) -> list[Workload]:
    # Imported only on request, because the plain set needs SciPy.
    return import_module("benchmarks.plain").WORKLOADS if name == "plain" else all_workloads()


def labels(workload: Workload) -> set[str]:
    return {workload.name, workload.field, workload.style}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="workloads, fields, 'loops' or 'arrays' (default: all)")
    add("--set", choices=USUAL_SIZES, default="suite", help="which workloads (default: suite)")
    add("--list", action="store_true", help="name the workloads and stop")
    add("--size", choices=(*SIZES, "odd"), action="append", help="may be repeated")
    add("--threads", type=int, default=available_threads(), help="for every contender")
    add("--seconds", type=float, default=0.2, help="time spent on each measurement")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--reuse", type=Path, metavar="FILE", help="take the peers' times from an earlier --json")
    add("--alone", action="store_true", help="time no peer; offloom's results are still checked")
    add("--references", type=Path, metavar="DIR", help="keep NumPy's results there between runs")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    peers = ("numba", "jax") if options.set == "plain" else ("numba",)
    if missing := [name for name in (*peers, "scipy") if not find_spec(name)]:
        parser.error(f"install {' and '.join(missing)}, as `./run benchmarks` does")
    names, sizes = set(options.names), options.size or USUAL_SIZES[options.set]
    if "odd" in sizes and options.set != "plain":
        parser.error("only --set plain has odd sizes")
    workloads = [w for w in workloads_in(options.set) if not names or names & labels(w)]
    if unknown := names.difference(*map(labels, workloads)):
        parser.error(f"no workload or field is called {', '.join(sorted(unknown))}; see --list")
    if options.list:
        print("\n".join(f"{w.name:25}{w.style:8}{w.field}" for w in workloads))
        return 0
    if options.threads < 1 or options.seconds <= 0:
        parser.error("--threads and --seconds must be positive")
    machine = report.describe_machine(options.threads, ("numpy", *peers, "offloom"))
    try:
        earlier = report.load_peer_timings(options.reuse, machine) if options.reuse else {}
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot reuse {options.reuse}: {error}")

    print(report.format_machine(machine), report.HEADING, sep="\n", flush=True)
    rows = []
    with level_field(options.threads), ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(timeout=180)) for name in CONTENDERS}
        for workload in workloads:
            for size in sizes:
                rows.append(compare(workload, size, workers, options, earlier))
                print(report.format_row(rows[-1], compiled_here=size == sizes[0]), flush=True)
    print(f"\n{report.format_summary(rows)}")
    if options.json:
        report.save(options.json, machine, rows)
    return 1 if any(row.failures for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
