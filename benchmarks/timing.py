"""Time one contender on one workload. This runs in the contender's own process."""

import functools
import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.contenders import CONTENDERS, with_numpy
from benchmarks.functional import JaxFunction
from benchmarks.isolation import seconds_without_a_core
from benchmarks.workload import Workload, outputs


@dataclass(frozen=True)
class Timing:
    first: float
    """Seconds for the first call at this size, with any compilation."""
    best: float
    """Seconds for the fastest call."""
    disturbed: bool = False
    """Whether its threads had to queue for a core, in the second attempt too."""

    @property
    def compilation(self) -> float:
        return self.first - self.best


def measure(contender: str, workload: Workload, size: str, seconds: float) -> tuple[Timing, dict]:
    """Call the workload for about `seconds`; return the times and the first call's outputs.

    Of the arguments, only those that changed count as outputs.
    """
    function = _prepare(contender, workload)
    arguments = workload.arguments(size)
    originals = [(x, x.copy()) for x in arguments if isinstance(x, np.ndarray)]

    given = _staged(function, arguments)
    start = time.perf_counter()
    result = function(*given)
    first = time.perf_counter() - start
    if isinstance(function, JaxFunction):
        result = function.unstage(result, arguments)
    written = [(x, original) for x, original in originals if not np.array_equal(x, original)]
    produced = outputs(result, tuple(x for x, _ in written))
    if seconds == 0:
        return Timing(first, first), produced

    del result, given
    best = first
    for _ in range(2):
        start, queued = time.perf_counter(), seconds_without_a_core()
        best = min(best, fastest_call(function, arguments, written, seconds))
        disturbed = seconds_without_a_core() - queued > 0.3 * (time.perf_counter() - start)
        if not disturbed:
            break
    return Timing(first, best, disturbed), produced


def reference(workload: Workload, size: str, folder: Path | None) -> dict:
    """NumPy's outputs. In `folder` they are kept for as long as no workload's source changes."""
    if folder is None:
        return measure("NumPy", workload, size, 0)[1]
    name = with_numpy(workload).__name__, workload.inputs.__name__, getattr(workload, size)
    here = Path(__file__).parent
    sources = [
        p.read_text() for d in ("plain", "workloads") for p in sorted(here.glob(f"{d}/*.py"))
    ]
    path = folder / f"{hashlib.sha256(repr((name, sources)).encode()).hexdigest()[:32]}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(partial := path.with_suffix(".partial.npz"), **reference(workload, size, None))
        partial.replace(path)
    with np.load(path) as stored:
        return dict(stored)


def fastest_call(function: Callable, arguments: tuple, written: list, seconds: float) -> float:
    """Call for about `seconds`, restoring each (array, original) of `written` in between."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    # The first few calls also pay for fresh pages, so only the slowest get fewer than five.
    while time.perf_counter() < deadline or (len(times) < 5 and sum(times) < 0.7):
        for array, original in written:
            array[...] = original
        given = _staged(function, arguments)
        start = time.perf_counter()
        function(*given)
        times.append(time.perf_counter() - start)
    return min(times, default=math.inf)


def _staged(function: Callable, arguments: tuple) -> Sequence:
    return function.stage(arguments) if isinstance(function, JaxFunction) else arguments


@functools.cache
def _prepare(contender: str, workload: Workload) -> Callable:
    start_compiler(contender)
    return CONTENDERS[contender](workload)


@functools.cache
def start_compiler(contender: str) -> None:
    """Pay for imports and start-up here, so that no workload's compile time includes them."""
    trivial = Workload(_double, lambda rng: (), tiny=(), small=(), large=())
    CONTENDERS[contender](trivial)(np.ones(100))


def _double(x):
    return 2.0 * x
