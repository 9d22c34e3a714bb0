"""`with ol.profile() as p`: the transfers, allocations and launches of a stretch of the program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from offloom.runtime.device_library import Tally, totals

_LABELS = {"to_device": "to device", "from_device": "from device", "allocations": "allocations"}


class Profile:
    """Counts the work of all threads on all devices. Inside its block it shows that so far."""

    def __init__(self) -> None:
        self._start = totals()
        self._end: dict[str, Tally] | None = None

    def _tally(self, name: str) -> Tally:
        start, end = self._start[name], (self._end or totals())[name]
        return Tally(end.times - start.times, end.bytes - start.bytes)

    @property
    def read_backs(self) -> int:
        """Copies of single numbers, such as a sum or an error word, which are not transfers."""
        return self._tally("read_backs").times

    def to_dict(self) -> dict[str, Any]:
        sized = {
            name: dict(zip(("count", "bytes"), self._tally(name), strict=True)) for name in _LABELS
        }
        return {"schema": 1, "totals": {**sized, "launches": self._tally("launches").times}}

    def __repr__(self) -> str:
        lines = [
            "{:<12}{:>10,}{:>18,} bytes".format(label, *self._tally(name))
            for name, label in _LABELS.items()
        ]
        counts = {"launches": self._tally("launches").times, "read-backs": self.read_backs}
        return "\n".join([*lines, *(f"{label:<12}{n:>10,}" for label, n in counts.items())])


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Records the transfers, allocations and launches in its block. Profiles may be nested."""
    recording = Profile()
    try:
        yield recording
    finally:
        recording._end = totals()
