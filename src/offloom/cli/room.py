"""Room for work on C programs, which nests as deeply as their calls, blocks and expressions."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from offloom.support.diagnostics import CompileError

R = TypeVar("R")
_DEEPEST_PYTHON = 60_000
_STACK_BYTES = 1 << 29


def with_room(work: Callable[[], R], program: str) -> R:
    limits = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(_DEEPEST_PYTHON)
    # It makes many objects that all stay, which the collector would go through again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        return _in_daemon_thread(work)
    except RecursionError:
        raise CompileError(
            f"the calls, blocks and expressions of {program} nest too deeply"
        ) from None
    finally:
        sys.setrecursionlimit(limits[0])
        threading.stack_size(limits[1])
        gc.set_threshold(*thresholds)


def _in_daemon_thread(work: Callable[[], R]) -> R:
    """So that Ctrl-C need not wait for it."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()
