"""The ranks that run one function together, and an array of which each holds a block of rows."""

from __future__ import annotations

import abc
import threading
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np

from offloom.sharing.geometry import cuts_of

T = TypeVar("T")
Parcel: TypeAlias = tuple[int, np.ndarray]
"""The other rank, and contiguous memory."""


class Team(abc.ABC):
    """As one of its ranks sees it. All ranks make the same calls, in the same order."""

    adopt: Callable[[Any, int, int], Blocks]
    """The class for an array that compiled code has made."""

    def __init__(self, rank: int, shares: tuple[int, ...]) -> None:
        self.rank, self.size = rank, len(shares) - 1
        self.shares = shares
        """Running totals of the ranks' weights, from zero."""

    def own(self, rows: int) -> range:
        return range(*cuts_of(rows, (*self.shares[self.rank : self.rank + 2], self.shares[-1]))[:2])

    @abc.abstractmethod
    def gather(self, value: T) -> list[T]:
        """Every rank's, for every rank. Nothing may change the value afterwards."""

    def reduce(self, value: T, combine: Callable[[T, T], T]) -> T:
        """The same bits for every rank."""
        return reduce(combine, self.gather(value))

    def require_equal(self, numbers: tuple[Any, ...]) -> None:  # noqa: B027
        """Of a call's arguments. Only processes can differ."""

    @abc.abstractmethod
    def post(self, sends: Sequence[Parcel], receives: Sequence[Parcel]) -> None:
        """Starts them. Those between two ranks match in order."""

    @abc.abstractmethod
    def wait(self) -> None:
        """For all that have been posted."""


class Blocks(abc.ABC):
    """`_block` holds this rank's rows and some around them, from row `_offset` of `_rows` on."""

    def __init__(self, block: Any, rows: int, offset: int) -> None:
        self._block, self._rows, self._offset = block, rows, offset

    @property
    def _window(self) -> range:
        return range(self._offset, self._offset + len(self._block))

    def _part(self, rows: range) -> Any:
        start = rows.start - self._offset if rows else 0
        return self._block[start : start + len(rows)]

    def _move(self, window: range, own: range) -> None:
        """To a block that holds these rows. Only its own are kept."""
        kept = self._part(own)
        self._block, self._offset = self._zeros(len(window)), window.start
        self._part(own)[...] = kept

    @abc.abstractmethod
    def _zeros(self, length: int) -> Any:
        """A block like the present one, with so many rows."""


class _Membership(threading.local):
    team: Team | None = None


membership = _Membership()
"""Of a thread that drives one of several devices."""
worlds: list[Team] = []
"""The processes, once `offloom.mpi` has been imported."""


def current() -> Team:
    return membership.team or worlds[0]
