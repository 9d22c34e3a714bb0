"""Combine the entries that have one global id, on this rank and on all others."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import offloom as ol
from offloom.api.devices import chosen_device
from offloom.mpi.world import WORLD


class _Groups(NamedTuple):
    """Group g has the places from `starts[g]` up to `starts[g + 1]`."""

    starts: Any
    places: Any


def _grouped(group_of: np.ndarray, places: np.ndarray, count: int) -> _Groups:
    starts = np.r_[0, np.cumsum(np.bincount(group_of, minlength=count))]
    type = np.int32 if max(len(places), places.max(initial=0)) < 2**31 else np.int64
    return _Groups(starts.astype(type), places[np.argsort(group_of, kind="stable")].astype(type))


@ol.jit
def _combine(combine: Any, source: Any, read: _Groups, target: Any, written: _Groups) -> None:
    for field in range(len(source)):
        for group in ol.prange(len(read.starts) - 1):
            at, end = read.starts[group], read.starts[group + 1]
            total = source[field, read.places[at]]
            while (at := at + 1) < end:
                total = combine(total, source[field, read.places[at]])
            at, end = written.starts[group], written.starts[group + 1]
            while at < end:
                target[field, written.places[at]] = total
                at += 1


@ol.jit
def _combine_within(combine: Any, values: Any, pairs: Any, larger: _Groups) -> None:
    for field in range(len(values)):
        for pair in ol.prange(len(pairs)):
            first, second = pairs[pair]
            values[field, first] = values[field, second] = combine(
                values[field, first], values[field, second]
            )
    _combine(combine, values, larger, values, larger)


def _all_to_all(outgoing: list[np.ndarray]) -> list[np.ndarray]:
    """Of rows of int64."""
    lengths = WORLD.gather({to: len(rows) for to, rows in enumerate(outgoing) if len(rows)})
    width = outgoing[0].shape[1:]
    incoming = [np.empty((own.get(WORLD.rank, 0), *width), np.int64) for own in lengths]
    WORLD.post(*([p for p in enumerate(side) if len(p[1])] for side in (outgoing, incoming)))
    WORLD.wait()
    return incoming


def _by_rank(ranks: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(ranks, kind="stable")
    return np.split(rows[order], np.searchsorted(ranks[order], np.arange(1, WORLD.size)))


def _shared_with(ids: np.ndarray) -> np.ndarray:
    """Sorted rows of another rank and an id that it has too.

    Each id is reported to a rank that its value picks, so no rank ever sees them all.
    """
    reported = _all_to_all(_by_rank(ids % WORLD.size, ids))
    every, holders = np.concatenate(reported), np.repeat(range(WORLD.size), [*map(len, reported)])
    order = np.argsort(every, kind="stable")
    every, holders, notes = every[order], holders[order], [np.empty((0, 3), np.int64)]
    for gap in range(1, WORLD.size):
        if not len(at := np.flatnonzero(every[gap:] == every[:-gap])):
            break
        for one, other in ((at, at + gap), (at + gap, at)):
            notes.append(np.column_stack([holders[one], holders[other], every[at]]))
    rows = np.concatenate(notes)
    found = np.concatenate(_all_to_all(_by_rank(rows[:, 0], rows[:, 1:])))
    return found[np.lexsort(found.T[::-1])]


class GatherScatter:
    """For values that are stored element by element. `ids` has the global id of each of this rank's
    entries; a negative one stands alone. All ranks must make it, and call it, together."""

    __module__ = "offloom.mpi"

    def __init__(self, ids: Any, *, device: str | None = None) -> None:
        given = np.asarray(ids)
        if given.dtype.kind not in "iu" and given.size:
            raise TypeError(f"global ids must be integers, not {given.dtype}")
        if given.max(initial=0) >= 2**63:
            raise ValueError("global ids must be less than 2**63")
        self.shape: tuple[int, ...] = given.shape
        self._device = chosen_device(device)
        flat = given.astype(np.int64).reshape(-1)
        places = np.flatnonzero(flat >= 0)
        distinct, first, group_of, counts = np.unique(flat[places], True, True, True)
        others, theirs = _shared_with(distinct).T
        shared, slot_group = np.unique(np.searchsorted(distinct, theirs), return_inverse=True)

        def groups(chosen: np.ndarray) -> _Groups:
            number = np.full(len(distinct), -1)
            number[chosen] = np.arange(len(chosen))
            own = number[group_of] >= 0
            return _grouped(number[group_of[own]], places[own], len(chosen))

        counts[shared] = 0
        by_place = np.argsort(first)
        self._pairs = self._kept(groups(by_place[counts[by_place] == 2])).places.reshape(-1, 2)
        self._larger = self._kept(groups(by_place[counts[by_place] > 2]))
        self._shared = self._kept(groups(shared))

        # The buffer holds this rank's partial results, then what it sends, then what it receives.
        own, slots = np.arange(len(shared)), len(shared) + np.arange(len(others))
        every_group = np.r_[own, slot_group]
        self._outgoing = self._kept(_grouped(every_group, np.r_[own, slots], len(own)))
        # Partial results are combined in the order of the ranks, so that all get the same bits.
        order = np.argsort(np.r_[np.full(len(own), WORLD.rank), others], kind="stable")
        arrived = np.r_[own, slots + len(others)]
        self._incoming = self._kept(_grouped(every_group[order], arrived[order], len(own)))
        ranks, starts, lengths = np.unique(others, return_index=True, return_counts=True)
        self._messages = [
            (int(rank), len(own) + start, length)
            for rank, start, length in zip(ranks, starts, lengths, strict=True)
        ]
        self._sent, self._length = len(others), len(own) + 2 * len(others)

    def _kept(self, groups: _Groups) -> _Groups:
        if self._device in (None, "cpu"):
            return groups
        return _Groups(*(ol.asarray(part, device=self._device) for part in groups))

    @property
    def neighbours(self) -> dict[int, int]:
        """For each rank that shares ids with this one, how many."""
        return {rank: int(length) for rank, _, length in self._messages}

    def add(self, values: Any) -> None:
        """Gives each entry the sum of all that have its id. Leading axes of `values` are fields."""
        self._apply(np.add, values)

    def min(self, values: Any) -> None:
        self._apply(np.minimum, values)

    def max(self, values: Any) -> None:
        self._apply(np.maximum, values)

    def _apply(self, combine: np.ufunc, values: Any) -> None:
        flat = self._as_fields(values)
        if self._sent:
            buffer = np.empty((self._length, len(flat)), flat.dtype)
            _combine(combine, flat, self._shared, buffer.T, self._outgoing)
        WORLD.post(
            *(
                [(rank, buffer[at + shift :][:length]) for rank, at, length in self._messages]
                for shift in (0, self._sent)
            )
        )
        _combine_within(combine, flat, self._pairs, self._larger)
        WORLD.wait()
        if self._sent:
            _combine(combine, buffer.T, self._incoming, flat, self._shared)

    def _as_fields(self, values: Any) -> Any:
        if not isinstance(values, np.ndarray | ol.Array):
            raise TypeError(f"the values must be an array, not {type(values).__name__}")
        fields = values.ndim - len(self.shape)
        if fields < 0 or values.shape[fields:] != self.shape:
            raise ValueError(
                f"values of shape {values.shape} do not end in {self.shape}, as the ids"
            )
        step = values.itemsize
        for extent, stride in zip(values.shape[::-1], values.strides[::-1], strict=True):
            if extent > 1 and stride != step and values.size:
                raise ValueError("the values are changed in place, so they must be C-contiguous")
            step *= extent
        return values.reshape(math.prod(values.shape[:fields]), math.prod(self.shape))
