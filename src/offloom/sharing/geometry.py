"""Which rows each rank computes, holds, sends and receives in one call."""

from __future__ import annotations

import functools
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from offloom.sharing.outline import ENDLESS, Outline, Run, Sweep, Touch

_MOST_STEPS = 32
_REDUNDANCY = 32
"""One exchange serves several steps as long as only one row in so many is computed twice."""
_NONE = range(0)


def cuts_of(rows: int, shares: Sequence[int]) -> list[int]:
    """Rank r owns the rows from `cuts[r]` up to `cuts[r + 1]`. `shares` are running totals."""
    return [rows * share // shares[-1] for share in shares]


def hull(*parts: range) -> range:
    filled = [part for part in parts if part]
    return range(min(p.start for p in filled), max(p.stop for p in filled)) if filled else _NONE


def common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class Message(NamedTuple):
    rank: int
    array: int
    """A position in the run's `sent`."""
    family: int
    rows: range


class Exchange(NamedTuple):
    """Two ranks list the messages between them in the same order."""

    sends: list[Message]
    receives: list[Message]


class Geometry(NamedTuple):
    """Of one rank."""

    windows: list[range]
    """For each family, the rows that it must have room for."""
    exchanges: list[Exchange]
    entries: list[int]
    """The table's entries for runs and sweeps."""


@functools.lru_cache(maxsize=256)
def geometry_of(
    outline: Outline, numbers: tuple[int, ...], shares: tuple[int, ...], rank: int
) -> Geometry:
    rows = [numbers[at] for at in outline.rows]
    cuts = [cuts_of(count, shares) for count in rows]
    windows = [range(*own[rank : rank + 2]) for own in cuts]
    exchanges, entries = [], []
    for run in outline.runs:
        steps = _steps(run, numbers, rows, len(shares) - 1)
        others = range(len(shares) - 1) if run.sent else [rank]
        parts = {other: _Part(run, numbers, cuts, other, steps) for other in others}
        part = parts[rank]
        entries.append(steps)
        for sweep, done in zip(run.sweeps, part.done, strict=True):
            for span in (done, part.own_iterations(sweep), part.interior(sweep, done)):
                entries += span.start, max(span.start, span.stop)
            for touch in sweep.touches:
                family = run.families[touch.array]
                windows[family] = hull(windows[family], part.image(touch, done))
        exchanges.append(_exchange(run, parts, cuts, rank))
    return Geometry([window or range(1) for window in windows], exchanges, entries)


def _steps(run: Run, numbers: Sequence[int], rows: Sequence[int], ranks: int) -> int:
    if not run.repeats:
        return 1
    fewest = min(rows[sweep.home] for sweep in run.sweeps)
    reach = sum(
        max((abs(numbers[end]) for t in sweep.touches for end in (t.low, t.high)), default=0)
        for sweep in run.sweeps
    )
    # The offsets between a temporary and its source cancel, so this is twice the growth or so.
    return max(min(2 * fewest // (ranks * _REDUNDANCY * max(reach, 1)), _MOST_STEPS), 1)


class _Part:
    """Goes back from the rows that a rank owns to all that it takes to get them."""

    def __init__(
        self, run: Run, numbers: Sequence[int], cuts: list[list[int]], rank: int, steps: int
    ) -> None:
        self.run, self.numbers, self.cuts, self.rank = run, numbers, cuts, rank
        self.own = [range(*cuts[family][rank : rank + 2]) for family in run.families]
        self.wanted = wanted = list(self.own)
        self.done = [self.own_iterations(sweep) for sweep in run.sweeps]
        for at, sweep in list(enumerate(run.sweeps))[::-1] * steps:
            needed = (self._writers(t, wanted[t.array]) for t in sweep.touches if t.writes)
            every = self._iterations(sweep)
            self.done[at] = hull(self.done[at], *(common(own, every) for own in needed))
            for touch in (touch for touch in sweep.touches if not touch.writes):
                for array in run.meets[touch.array]:
                    wanted[array] = hull(wanted[array], self.image(touch, self.done[at]))

    def _iterations(self, sweep: Sweep) -> range:
        return range(self.numbers[sweep.first], self.numbers[sweep.stop])

    def own_iterations(self, sweep: Sweep) -> range:
        """Those beyond the ends of the array must run somewhere too, if only to fail."""
        edges = [-ENDLESS, *self.cuts[sweep.home][1:-1], ENDLESS]
        return common(range(*edges[self.rank : self.rank + 2]), self._iterations(sweep))

    def image(self, touch: Touch, iterations: range) -> range:
        if not iterations:
            return _NONE
        first = -(-(touch.step * iterations[0] + self.numbers[touch.low]) // touch.divisor)
        last = (touch.step * iterations[-1] + self.numbers[touch.high]) // touch.divisor
        rows = self.cuts[self.run.families[touch.array]][-1]
        found = range(first, last + 1)
        return found if touch.wraps and rows else common(found, range(rows))

    def _writers(self, touch: Touch, rows: range) -> range:
        if not rows:
            return _NONE
        first = -((self.numbers[touch.high] - rows[0] * touch.divisor) // touch.step)
        return range(first, (rows[-1] * touch.divisor - self.numbers[touch.low]) // touch.step + 1)

    def interior(self, sweep: Sweep, done: range) -> range:
        """The iterations that use no row which is to arrive."""
        first, stop = done.start, max(done.start, done.stop)
        for touch in (touch for touch in sweep.touches if touch.array in self.run.sent):
            own, wanted = self.own[touch.array], self.wanted[touch.array]
            if below := self._writers(touch, range(wanted.start, own.start)):
                first = max(first, below.stop)
            if above := self._writers(touch, range(own.stop, wanted.stop)):
                stop = min(stop, above.start)
        return range(first, stop) if first < stop else range(done.start, done.start)


def _exchange(run: Run, parts: dict[int, _Part], cuts: list[list[int]], rank: int) -> Exchange:
    exchange = Exchange([], [])
    for receiver, part in parts.items():
        for at, array in enumerate(run.sent):
            family = run.families[array]
            for owner, rows, shift in _pieces(part.wanted[array], cuts[family]):
                if owner == receiver and not shift:
                    continue
                if owner == rank:
                    exchange.sends.append(Message(receiver, at, family, rows))
                if receiver == rank:
                    there = range(rows.start + shift, rows.stop + shift)
                    exchange.receives.append(Message(owner, at, family, there))
    return exchange


def _pieces(wanted: range, cuts: list[int]) -> Iterator[tuple[int, range, int]]:
    """Each owner with its rows, and what to add to those where they lie beyond an end."""
    for turn in range(wanted[0] // cuts[-1], wanted[-1] // cuts[-1] + 1) if wanted else ():
        shift = turn * cuts[-1]
        rows = common(range(wanted.start - shift, wanted.stop - shift), range(cuts[-1]))
        first, last = bisect_right(cuts, rows[0]) - 1, bisect_right(cuts, rows[-1])
        for owner, ends in enumerate(pairwise(cuts[first : last + 1]), first):
            if piece := common(rows, range(*ends)):
                yield owner, piece, shift
