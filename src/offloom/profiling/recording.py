"""`with ol.profile() as p`: the transfers, allocations and launches of a stretch of the program."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from offloom.runtime import device_library, tracing

if TYPE_CHECKING:
    from offloom.profiling.report import Report


class Profile:
    """Covers the work of all threads on all devices. Inside its block it shows that so far."""

    def __init__(self) -> None:
        self._first_read_backs = device_library.read_backs()
        self._start = tracing.mark()
        self._start_time = time.monotonic_ns()
        self._final: tuple[Report, int] | None = None

    def _result(self) -> tuple[Report, int]:
        if self._final:
            return self._final
        nanoseconds = time.monotonic_ns() - self._start_time
        from offloom.profiling.analysis import Analysis
        from offloom.profiling.events import Stream
        from offloom.profiling.running import notes_in

        end, start = tracing.mark(), self._start
        if end and start and start.path != end.path:  # This is a forked child.
            start = None
        streams = [Stream.between(start, end)] if end else []
        report = Analysis(streams, nanoseconds, notes_in(end.folder) if end else []).report
        return report, device_library.read_backs() - self._first_read_backs

    @property
    def read_backs(self) -> int:
        """Copies of single numbers, such as a sum or an error word, which are not transfers."""
        return self._result()[1]

    def to_dict(self) -> dict[str, Any]:
        return self._result()[0].to_dict()

    def __repr__(self) -> str:
        from offloom.profiling.table import table

        return table(self._result()[0])


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Records the transfers, allocations and launches in its block, and finds the needless ones.

    Profiles may be nested.
    """
    with tracing.recording():
        recording = Profile()
        try:
            yield recording
        finally:
            recording._final = recording._result()
