"""What the compiler tells of a function whose arrays are split by rows.

A `Number` is a position in the list of integers that the function works out on entry.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Number: TypeAlias = int

ENDLESS = 2**56


class Touch(NamedTuple):
    """Iteration h uses the rows r with `low <= divisor * r - step * h <= high`."""

    array: int
    step: int
    divisor: int
    low: Number
    high: Number
    writes: bool
    wraps: bool
    """Rows beyond one end stand for those at the other."""


class Sweep(NamedTuple):
    """Its iterations are known by the row of the `home` family that each belongs to."""

    home: int
    first: Number
    stop: Number
    touches: tuple[Touch, ...]


class Run(NamedTuple):
    """Sweeps with one exchange before them. What a later one needs of an earlier one's results,
    each rank works out for itself."""

    sweeps: tuple[Sweep, ...]
    families: tuple[int, ...]
    """Of its arrays."""
    meets: tuple[tuple[int, ...], ...]
    """For each array, those that may be the same memory."""
    sent: tuple[int, ...]
    """The arrays that take part in the exchange."""
    repeats: bool
    """It is the body of a loop, and one exchange may serve several steps."""


@dataclass(frozen=True, eq=False)
class Outline:
    rows: tuple[Number, ...]
    """Of each family. Its arrays may stand for each other, and all hold the same rows."""
    runs: tuple[Run, ...]


# The table that compiled code gets back has these for each family, run and sweep, in that order.
AGAIN = 0
"""The first entry, which says that the arguments have moved and the call must start anew."""
FAMILY_ENTRIES = ("offset", "length")
RUN_ENTRIES = ("steps",)
SWEEP_ENTRIES = ("first", "stop", "own_first", "own_stop", "inner_first", "inner_stop")
