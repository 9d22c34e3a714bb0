"""Run one contender on one workload. This runs in the contender's own process."""

import functools
import time

import numpy as np

from benchmarks.gpu.contenders import CONTENDERS, NumPy
from benchmarks.gpu.workloads import COPY, GpuWorkload
from benchmarks.timing import Timing, fastest_call

_WEIGHTS = np.arange(251.0, 502.0)


class Trial:
    """A workload with its arguments on a contender's device."""

    def __init__(self, contender: NumPy, workload: GpuWorkload, size: str) -> None:
        self.contender, self.writes = contender, workload.writes
        given = workload.arguments(size)
        self.bytes = sum(x.nbytes for x in given if isinstance(x, np.ndarray))
        self.arguments = [contender.upload(x) if isinstance(x, np.ndarray) else x for x in given]
        self.function = contender.form(workload, self.arguments)
        contender.wait(())
        start = time.perf_counter()
        results = self.call()
        self.first = time.perf_counter() - start
        self.outputs = condense([contender.download(x) for x in results])

    def call(self) -> tuple:
        """Run to the end, and return the results or else the updated arguments."""
        returned = self.function(*self.arguments)
        results = returned if isinstance(returned, tuple) else (returned,)
        if self.writes and self.contender.functional:
            for position, value in zip(self.writes, results, strict=True):
                self.arguments[position] = value
        elif self.writes:
            results = tuple(self.arguments[position] for position in self.writes)
        if results[0].shape == ():
            self.contender.download(results[0])  # offloom brings a scalar to the host, so all do
        else:
            self.contender.wait(results)
        return results


def condense(arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Shrink outputs of gigabytes to what can be sent to another process and compared there.

    A large array becomes weighted sums of short runs, so every element and its place still count.
    """
    found = {}
    for position, array in enumerate(arrays):
        label = f"output {position}, {array.dtype}{array.shape},"
        if array.size <= 2**16:
            found[label] = array.copy()
            continue
        runs, rest = np.split(array.ravel(), [array.size - array.size % len(_WEIGHTS)])
        sums = np.einsum("ij,j->i", runs.reshape(-1, len(_WEIGHTS)), _WEIGHTS)
        found[label] = np.append(sums, np.sum(rest * _WEIGHTS[: len(rest)]))
    return found


_trial: Trial | None = None


@functools.cache
def _started(name: str, device: str) -> NumPy:
    contender = CONTENDERS[name](device)
    Trial(contender, COPY, "tiny")
    return contender


def start(name: str, device: str) -> str:
    """Pay for imports and the device's start-up, and return the contender's version."""
    return _started(name, device).version


def prepare(name: str, device: str, workload: GpuWorkload, size: str) -> tuple[dict, int]:
    """Make the first call; return its condensed outputs, and the bytes in its arguments."""
    global _trial
    _trial = None  # frees the last workload's arrays first
    _trial = Trial(_started(name, device), workload, size)
    return _trial.outputs, _trial.bytes


def measure(seconds: float) -> Timing:
    """Time the workload that was prepared last."""
    return Timing(_trial.first, fastest_call(_trial.call, (), [], seconds))


def profile() -> dict:
    """Count offloom's launches, transfers and allocations in one more call."""
    with _trial.contender.ol.profile() as recorded:
        _trial.call()
    return recorded.to_dict()["totals"]
