"""What offloom costs: start-up, calls and compile time beside Numba; memory beside NumPy."""

import argparse
import gc
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.contenders import CONTENDERS
from benchmarks.isolation import Failure, Worker, available_threads, level_field
from benchmarks.timing import start_compiler
from benchmarks.workload import Workload
from benchmarks.workloads import all_workloads

# A label, the peer's figure and offloom's. A string stands for a figure that could not be had.
Line = tuple[str, float | str, float | str]

# Without `parallel`, Numba compiles sooner and its calls cost less.
COMPILERS = ("Numba serial", "offloom")


def attempt(timeout: float, function: Callable, *arguments: object) -> float | str:
    with Worker(timeout) as worker:
        try:
            return worker.run(function, *arguments)
        except Failure as failure:
            return str(failure)


def compile_with(contender: str, function: Callable) -> Callable:
    return CONTENDERS[contender](Workload(function, tuple, tiny=(), small=(), large=()))


STENCIL_PROGRAM = """\
import time

start = time.perf_counter()
import numpy as np
import {package}


@{decorator}
def smooth(u, out):
    for i in {loop}(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


out = np.zeros((200, 200))
smooth(np.ones((200, 200)), out)
print(time.perf_counter() - start)
assert out.sum() == 198 * 198
"""


def start_up(options: argparse.Namespace) -> Iterator[Line]:
    """Import (NumPy's too) and first call of a stencil in a fresh process; median of 3"""
    ours = _cold_and_warm("offloom", "offloom.jit", "range")
    for form, parallel in (("parallel", True), ("serial", False)):
        decorator = f"numba.njit(cache=True, parallel={parallel})"
        theirs = _cold_and_warm("numba", decorator, "numba.prange")
        for cache, peer, own in zip(("cold", "warm"), theirs, ours, strict=True):
            yield f"{cache} cache, {form} Numba", peer, own


def _cold_and_warm(package: str, decorator: str, loop: str) -> list[float | str]:
    cold, warm = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder, "stencil.py")
            program.write_text(
                STENCIL_PROGRAM.format(package=package, decorator=decorator, loop=loop)
            )
            caches = dict.fromkeys(("OFFLOOM_CACHE_DIR", "NUMBA_CACHE_DIR"), f"{folder}/cache")
            for times in (cold, warm):
                done = subprocess.run(
                    [sys.executable, program],
                    env=os.environ | caches,
                    capture_output=True,
                    text=True,
                )
                if done.returncode:
                    return [done.stderr.strip()[-500:] or f"exit status {done.returncode}"] * 2
                times.append(float(done.stdout))
    return [statistics.median(cold), statistics.median(warm)]


def calls(options: argparse.Namespace) -> Iterator[Line]:
    """One call on arrays of four elements; best of 15 batches"""
    for label, function, count in (
        ("three arrays and a scalar", _scale_and_add, 4),
        ("one array, returns a scalar", _total, 1),
        ("one array, returns an array", _doubled, 1),
    ):
        yield label, *(attempt(options.timeout, _time_call, c, function, count) for c in COMPILERS)


def _scale_and_add(x, y, out, scale):
    for i in range(len(out)):
        out[i] = scale * x[i] + y[i]


def _total(x):
    return x.sum()


def _doubled(x):
    return 2.0 * x


def _time_call(contender: str, function: Callable, count: int) -> float:
    names = {"x": np.ones(4), "y": np.ones(4), "out": np.ones(4), "scale": 2.0}
    call = f"compiled({', '.join(list(names)[:count])})"
    timer = timeit.Timer(call, globals={**names, "compiled": compile_with(contender, function)})
    timer.timeit(1)
    return min(timer.repeat(15, 20_000)) / 20_000


# Each is repeated to the length wanted. Every piece feeds the next, so none is dead code.
PIECES = {
    "scalar code": ["s = s * {c} + t", "t = t - s * {c} if s > {c} else t + 0.25"],
    "loops": [
        "for i in range(1, len(a) - 1):",
        "    b[i] = {c} * (a[i - 1] + a[i + 1])",
        "for i in range(len(a)):",
        "    a[i] = 0.5 * (a[i] + b[i])",
    ],
    "NumPy statements": ["b[1:-1] = {c} * (a[:-2] + a[2:])", "a = np.sqrt(a * a + {c} * b)"],
}


def generate_function(kind: str, length: int) -> str:
    piece = PIECES[kind]
    constants = (round(0.3 + 0.1 * math.sin(n), 6) for n in range(length // len(piece)))
    body = [line.format(c=c) for c in constants for line in piece]
    lines = ["import numpy as np", "def generated(a, b, s, t):"]
    return "\n".join(lines + [f"    {line}" for line in [*body, "return s + t + a[1]"]]) + "\n"


def compile_time(options: argparse.Namespace) -> Iterator[Line]:
    """First call of a generated function, by its length; Numba is serial"""
    for kind in PIECES:
        latest: dict[str, float | str] = dict.fromkeys(COMPILERS, 0.0)
        for length in options.lines:
            for contender, previous in latest.items():
                if isinstance(previous, str):
                    latest[contender] = "not tried, as a shorter one failed"
                else:
                    latest[contender] = attempt(
                        options.timeout, _time_compilation, contender, kind, length
                    )
            yield f"{kind}, {length} lines", *latest.values()


def _time_compilation(contender: str, kind: str, length: int) -> float:
    start_compiler(contender)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "generated.py").write_text(generate_function(kind, length))
        sys.path.insert(0, folder)
        function = import_module("generated").generated
        start = time.perf_counter()
        result = compile_with(contender, function)(np.ones(1000), np.ones(1000), 1.0, 2.0)
        seconds = time.perf_counter() - start
    if not math.isclose(result, function(np.ones(1000), np.ones(1000), 1.0, 2.0), rel_tol=1e-12):
        raise Failure("wrong result")
    return seconds


def memory(options: argparse.Namespace) -> Iterator[Line]:
    """Growth of the peak resident set over two warm calls at the large size (Linux only)"""
    # A fixed threshold makes glibc hand freed arrays back, so that making the inputs leaves no
    # resident pages for the calls to reuse unseen.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "131072"
    for workload in all_workloads():
        if workload.style == "arrays":
            peaks = (
                attempt(options.timeout, _peak_growth, c, workload) for c in ("NumPy", "offloom")
            )
            yield workload.name, *peaks


def _peak_growth(contender: str, workload: Workload) -> float:
    function = CONTENDERS[contender](workload)
    # Warming up at the small size means that buffers kept between calls are counted too.
    function(*workload.arguments("small"))
    arguments = workload.arguments("large")
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
    before = _peak_bytes()
    for _ in range(2):
        function(*arguments)
    return _peak_bytes() - before


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def format_bytes(count: float) -> str:
    return f"{count / 2**20:.1f} MiB"


SECTIONS = {
    "start-up": (start_up, "Numba", report.format_seconds),
    "calls": (calls, "Numba", report.format_seconds),
    "compile-time": (compile_time, "Numba", report.format_seconds),
    "memory": (memory, "NumPy", format_bytes),
}
_LINE = "  {:32}{:>12}{:>12}{:>16}"


def run_section(name: str, options: argparse.Namespace) -> list[dict]:
    section, peer, show = SECTIONS[name]
    print(f"\n{section.__doc__}")
    print(_LINE.format("", peer, "offloom", f"offloom/{peer}"), flush=True)
    records = []
    with level_field(available_threads()):
        for label, theirs, ours in section(options):
            figures = {peer: theirs, "offloom": ours}
            missing = [f"{who}: {why}" for who, why in figures.items() if isinstance(why, str)]
            cells = ["-" if isinstance(x, str) else show(x) for x in figures.values()]
            ratio = f"{ours / theirs:.2f}" if theirs and not missing else "-"
            print(_LINE.format(label, *cells, ratio), *missing, sep="  ", flush=True)
            records.append({"case": label, **figures})
    return records


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overheads", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    add(
        "--lines",
        type=int,
        nargs="+",
        default=[125, 250, 500, 1000, 2000],
        help="lengths to compile",
    )
    add("--timeout", type=float, default=60, help="seconds after which to give up on a figure")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {', '.join(sorted(unknown))}; see --help")
    if not find_spec("numba"):
        parser.error("install numba; `./run overheads` does that")

    machine = report.describe_machine(available_threads())
    print(report.format_machine(machine))
    results = {name: run_section(name, options) for name in options.sections or SECTIONS}
    if options.json:
        options.json.write_text(json.dumps({"machine": machine, **results}, indent=1) + "\n")
    return int(any(isinstance(r["offloom"], str) for records in results.values() for r in records))


if __name__ == "__main__":
    sys.exit(main())
