"""Reading the events of one process. `runtime/native/probe/events.h` defines them."""

from __future__ import annotations

import os
import re
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from offloom.runtime.tracing import Mark

ALLOCATE, RELEASE, SEND, FETCH, LAUNCH, TOUCH, SAMPLE, FORGET = range(1, 9)
HASHED, UNIFORM, ON_STACK, NEEDED, OPEN, POINTER, PRIVATE, INPUT = (1 << bit for bit in range(8))
FILLED, FOR_GOOD, WANTED = UNIFORM, NEEDED, NEEDED

HEADER = struct.Struct("=5Q")
EVENT = struct.Struct("=I4B4I3q4Q")
_CHUNK_BYTES = 1 << 20

Event: TypeAlias = tuple[int, ...]
"""length, kind, flags, shift, device, site, name, mapping, thread, start, duration, idle, array,
address, bytes, target. There are millions, so they stay plain tuples."""


class Header(NamedTuple):
    process: int = 0
    rank_plus_one: int = 0
    own_nanoseconds: int = 0
    """What the probe itself took."""
    has_ended: int = 0
    is_cut_short: int = 0


class Stream:
    """The events between two positions in a file, which may still be growing."""

    def __init__(self, path: str, start: int = HEADER.size, stop: int | None = None) -> None:
        self._path, self._start = path, start
        self._stop = os.path.getsize(path) if stop is None else stop
        with open(path, "rb") as file:
            self.header = Header(*HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size, b"\0")))

    @classmethod
    def between(cls, start: Mark | None, end: Mark) -> Stream:
        stream = cls(end.path, start.position if start else HEADER.size, end.position)
        own = end.own_nanoseconds - (start.own_nanoseconds if start else 0)
        stream.header = stream.header._replace(own_nanoseconds=own)
        return stream

    @property
    def most_events(self) -> int:
        return max(self._stop - self._start, 0) // EVENT.size

    @property
    def title(self) -> str:
        rank = self.header.rank_plus_one
        return f"rank {rank - 1}" if rank else f"process {self.header.process}"

    def texts(self) -> defaultdict[int, str]:
        """By their numbers. One that was never written is empty."""
        try:
            with open(f"{self._path}.texts", "rb") as file:
                found = re.findall(rb"(.{4})([^\0]*)\0", file.read(), re.DOTALL)
        except FileNotFoundError:
            found = []
        return defaultdict(
            str,
            {int.from_bytes(number, sys.byteorder): os.fsdecode(text) for number, text in found},
        )

    def __iter__(self) -> Iterator[tuple[Event, bytes]]:
        """Each event with what follows it."""
        unpack, size = EVENT.unpack_from, EVENT.size
        with open(self._path, "rb") as file:
            position = self._start
            while True:
                file.seek(position)
                chunk = file.read(max(min(_CHUNK_BYTES, self._stop - position), 0))
                at, end = 0, len(chunk)
                while at + size <= end:
                    event = unpack(chunk, at)
                    after = at + event[0]
                    if not at + size <= after <= end:
                        break
                    yield event, chunk[at + size : after]
                    at = after
                if not at:
                    return
                position += at
