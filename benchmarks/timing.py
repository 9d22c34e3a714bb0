"""Time one contender on one workload. This runs in the contender's own process."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.contenders import CONTENDERS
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

    start = time.perf_counter()
    result = function(*arguments)
    first = time.perf_counter() - start
    written = [(x, original) for x, original in originals if not np.array_equal(x, original)]
    produced = outputs(result, tuple(x for x, _ in written))
    if seconds == 0:
        return Timing(first, first), produced

    del result
    best = first
    for _ in range(2):
        start, queued = time.perf_counter(), seconds_without_a_core()
        best = min(best, fastest_call(function, arguments, written, seconds))
        disturbed = seconds_without_a_core() - queued > 0.3 * (time.perf_counter() - start)
        if not disturbed:
            break
    return Timing(first, best, disturbed), produced


def fastest_call(function: Callable, arguments: tuple, written: list, seconds: float) -> float:
    """Call for about `seconds`, restoring each (array, original) of `written` in between."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    # The first few calls also pay for fresh pages, so only the slowest get fewer than five.
    while time.perf_counter() < deadline or (len(times) < 5 and sum(times) < 0.7):
        for array, original in written:
            array[...] = original
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times, default=math.inf)


@functools.cache
def _prepare(contender: str, workload: Workload) -> Callable:
    start_compiler(contender)
    return CONTENDERS[contender](workload)


@functools.cache
def start_compiler(contender: str) -> None:
    """Pay for imports and start-up here, so that no workload's compile time includes them."""
    trivial = Workload(_double, tuple, tiny=(), small=(), large=())
    CONTENDERS[contender](trivial)(np.ones(100))


def _double(x):
    return 2.0 * x
