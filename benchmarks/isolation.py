"""Keep the contenders out of each other's way.

OpenBLAS, libgomp and Numba leave their threads spinning after a call, which steals cores from
whatever runs next. So each contender has its own process, and a process answers only once all
its threads are asleep. A crash or a hang then also costs one measurement and not the run.
"""

import faulthandler
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock


class Failure(Exception):
    """A measurement raised an exception, crashed or ran out of time."""


def available_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def seconds_without_a_core() -> float:
    """How long this process's threads have queued for a core so far; 0 where Linux won't say."""
    nanoseconds = 0
    for statistics in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has just ended
            nanoseconds += int(statistics.read_text().split()[1])
    return nanoseconds / 1e9


@contextmanager
def level_field(threads: int) -> Iterator[None]:
    """Give the processes started inside equal threads, OpenBLAS's own tuning and a cold cache."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ):
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OFFLOOM_DISABLE"):
            os.environ.pop(name, None)
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
            os.environ[name] = str(threads)
        for name in ("OFFLOOM", "CUPY", "TORCHINDUCTOR", "TRITON"):
            os.environ[f"{name}_CACHE_DIR"] = os.path.join(cache, name.lower())
        yield


class Worker:
    """A process that keeps its state between calls, and is replaced if it dies."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, function: Callable, *arguments: object, timeout: float | None = None) -> Any:
        timeout = timeout or self._timeout
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_serve, timeout, function, arguments).result()
        except BrokenProcessPool:
            self.close()
            raise Failure(f"crashed, or took over {timeout:.3g} s") from None

    def close(self) -> None:
        """End the process. The next `run` starts another."""
        if self._pool is not None:
            # Abruptly, because a library that has lost its device can hang in its exit handlers.
            with suppress(BrokenProcessPool):
                self._pool.submit(os._exit, 0).result()
            self._pool.shutdown()
            self._pool = None


def _serve(timeout: float, function: Callable, arguments: tuple) -> object:
    # This watchdog needs no GIL, so it also ends a call that is stuck in compiled code.
    with open(os.devnull, "w") as nowhere:
        faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
        try:
            return function(*arguments)
        except Exception as error:
            raise Failure(f"{type(error).__name__}: {error}") from None
        finally:
            faulthandler.cancel_dump_traceback_later()
            _wait_until_asleep()


def _wait_until_asleep(interval: float = 0.01, patience: float = 2.0) -> None:
    deadline = time.perf_counter() + patience
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(interval)
        if time.process_time() - before < 0.05 * interval:
            return
    raise Failure("its threads never stop spinning; unset OMP_WAIT_POLICY and GOMP_SPINCOUNT")
