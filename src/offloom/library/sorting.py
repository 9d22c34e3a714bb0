"""`sort`, `argsort`, `median` and `unique`.

Short lines are ranked. Others are merged on a device, and sorted by NumPy on the CPU's threads.
"""

import math
from typing import Any

import numpy as np

from offloom.library import host_sorting
from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    axes_of,
    by_numpy,
    delegate,
    in_any_order,
    in_loop,
    is_constant,
    is_standalone,
    known,
    likely,
    on_device,
    require,
    stored,
)
from offloom.library.ordering import precedes
from offloom.library.shapes import reduced_shape

_RUN = 8
_PIECE = 2 * _RUN
"""The length of the first runs, and the elements that one lane merges."""
_LANES = 16
_LONGEST_CONSTANT = 32
_LONGEST_RANKED = 128
"""In a loop, where a call of Python would cost more and keep it serial; and for medians."""
_KINDS = (None, "stable", "quicksort", "mergesort", "heapsort")


def _rank(line: Any, first: int, count: int, at: int) -> int:
    """The element's place among so many from `first` on, as far as they exist."""
    own, place = line[at], first
    for step in range(count):
        other = line[min(first + step, len(line) - 1)]
        is_before = precedes(other, own) | ((first + step < at) & ~precedes(own, other))
        place += int(is_before & (first + step < len(line)))
    return place


def _taken_from_first(keys: Any, first: int, middle: int, end: int, count: int) -> int:
    """How many of the `count` lowest of two runs are in the first."""
    low, high = max(0, count - (end - middle)), min(count, middle - first)
    while low < high:
        half = (low + high) >> 1
        is_enough = precedes(keys[middle + count - half - 1], keys[first + half])
        low, high = low if is_enough else half + 1, half if is_enough else high
    return low


def _merge_piece(keys: Any, places: Any, side: int, width: int, start: int) -> None:
    old, n = keys[side], keys.shape[1]
    first = start - start % (2 * width)
    middle, end = min(first + width, n), min(first + 2 * width, n)
    left = first + _taken_from_first(old, first, middle, end, start - first)
    right = middle + start - left
    for at in range(start, min(start + _PIECE, n)):
        is_right = left == middle or (right < end and bool(precedes(old[right], old[left])))
        source = right if is_right else left
        keys[1 - side, at] = old[source]
        if places is not None:
            places[1 - side, at] = places[side, source]
        left, right = left + 1 - int(is_right), right + int(is_right)


def _merged(rows: Any, wants_order: bool) -> Any:
    """Each row of a matrix in order, or its order. Two copies take turns as the source."""
    count, n = rows.shape
    keys = np.empty((count, 2, n), rows.dtype)
    places = np.empty((count, 2, n), np.int64) if wants_order else None
    for item in in_any_order(count * n):
        row, at = item // n, item % n
        first = at - at % _RUN
        place = _rank(rows[row], first, _RUN, at)
        keys[row, 0, place] = rows[row, at]
        if places is not None:
            places[row, 0, place] = at
    side, width, pieces = 0, _RUN, (n + _PIECE - 1) // _PIECE
    for _ in range(64):
        if width >= n:
            break
        for piece in in_any_order(count * pieces):
            line = piece // pieces
            own = None if places is None else places[line]
            _merge_piece(keys[line], own, side, width, piece % pieces * _PIECE)
        side, width = 1 - side, 2 * width
    return (keys if places is None else places)[:, side]


def _ranked(rows: Any, out: Any, wants_order: bool) -> None:
    if rows.ndim > 1:
        for row in range(len(rows)):
            _ranked(rows[row], out[row], wants_order)
    elif on_device():
        for at in range(len(rows)):
            out[_rank(rows, 0, len(rows), at)] = at if wants_order else rows[at]
    else:
        _ranked_in_lanes(rows, out, wants_order)


def _ranked_in_lanes(line: Any, out: Any, wants_order: bool) -> None:
    """Equal elements have as many below them, and take the places from there on in turn."""
    n, blocks = len(line), (len(line) + _LANES - 1) // _LANES
    counter: Any = np.int64 if line.itemsize == 8 else np.int32
    keys, below = np.zeros(blocks * _LANES, line.dtype), np.empty(blocks * _LANES, counter)
    keys[:n] = line
    for block in range(blocks):
        counts, first = np.zeros(_LANES, counter), block * _LANES
        for step in range(n):
            for lane in range(_LANES):
                counts[lane] += keys[step] < keys[first + lane]
        below[first : first + _LANES] = counts
    taken, last = np.zeros(n, np.int64), n
    for at in range(n - 1, -1, -1) if line.dtype.kind == "f" else ():
        if keys[at] != keys[at]:
            last -= 1
            below[at] = last
    for at in range(n):
        out[below[at] + taken[below[at]]] = at if wants_order else keys[at]
        taken[below[at]] += 1


def _is_sure(condition: Any) -> bool:
    return is_constant(condition := likely(condition)) and bool(condition)


def _is_short(a: Any, lengths: Any, longest: int) -> Any:
    """Whether to rank lines that span these axes. Only in the CPU's loops may that stay open."""
    n = math.prod(lengths)
    if a.dtype.kind == "c":
        return False
    if is_constant(n) and n <= _LONGEST_CONSTANT:
        return True
    if not in_loop():
        return len(lengths) < a.ndim and _is_sure(n <= longest)
    # The sides of a window that stops at an image's borders have bounds, and its area has none.
    side = int(_LONGEST_RANKED ** (1 / len(lengths)))
    if _is_sure(n <= _LONGEST_RANKED) or _is_sure(max(lengths) <= side):
        return True
    return not (on_device() or is_standalone() or likely(n > _LONGEST_RANKED))


def _sorted(a: Any, axis: Any, kind: Any, wants_order: bool) -> Any:
    require(kind in _KINDS, ValueError, "sort kind must be one of 'quick', 'heap', or 'stable'")
    dtype, rows = np.int64 if wants_order else a.dtype, np.moveaxis(a, axis, -1)
    n = rows.shape[-1]
    is_short = _is_short(a, (n,), _LANES)
    if a.dtype.kind == "c" or not (on_device() or is_standalone() or is_short):
        function = host_sorting.argsort if wants_order else host_sorting.sort
        return by_numpy(dtype, a.shape, function, a, axis, kind)
    out = np.empty(a.shape, dtype)
    if is_short:
        _ranked(rows, np.moveaxis(out, axis, -1), wants_order)
    else:
        count = a.size // max(n, 1)
        matrix = (
            rows[None] if a.ndim == 1 else rows if a.ndim == 2 else rows.copy().reshape(count, n)
        )
        result = _merged(matrix, wants_order)
        np.moveaxis(out, axis, -1)[...] = (
            result if a.ndim < 3 else result.copy().reshape(rows.shape)
        )
    return out


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return _sorted(
        np.ravel(a) if axis is None else stored(a), -1 if axis is None else axis, kind, False
    )


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return _sorted(
        np.ravel(a) if axis is None else np.atleast_1d(a), -1 if axis is None else axis, kind, True
    )


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = stored(a)
    dtype = a.dtype if a.dtype.kind in "fc" else np.float64
    shape, axes = reduced_shape(a.shape, axis, keepdims), axes_of(axis, a.ndim)
    if a.ndim > 0 and not known(keepdims) and len(axes) in (1, a.ndim):
        lengths = a.shape if len(axes) > 1 else (a.shape[axes[0]],)
        if _is_short(a, lengths, _LONGEST_RANKED):
            if (n := math.prod(lengths)) == 0:
                return np.full(shape, np.nan, dtype)[()]
            lines = np.ravel(a) if len(axes) > 1 else np.moveaxis(a, axes[0], -1)
            ordered = np.empty(lines.shape, a.dtype)
            _ranked(lines, ordered, False)
            low, high = ordered[..., (n - 1) // 2].astype(dtype), ordered[..., n // 2].astype(dtype)
            middle = np.where(n % 2 == 1, 0 + low, (0 + low + high) / 2)
            return np.where(np.isnan(ordered[..., -1]), np.nan, middle)[()]
    return by_numpy(dtype, shape, np.median, a, axis, keepdims=keepdims)


@implements(np.unique)
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    given = stored(ar)
    wants_index, wants_inverse, wants_counts = (
        known(return_index),
        known(return_inverse),
        known(return_counts),
    )
    if given.dtype.kind == "c" or given.ndim == 0:
        return delegate(np.unique, given, return_index, return_inverse, return_counts)
    flat = np.ravel(given)
    order: Any = np.argsort(flat) if wants_index or wants_inverse else None
    line = np.sort(flat) if order is None else flat[order]
    is_first = np.ones(len(line), np.bool_)
    is_first[1:] = precedes(line[:-1], line[1:])
    result: Any = (line[is_first],)
    if wants_index:
        result += (order[is_first],)
    if wants_inverse:
        inverse, numbers = np.empty(len(line), np.int64), np.cumsum(is_first)
        for at in in_any_order(len(line)):
            inverse[order[at]] = numbers[at] - 1
        result += (inverse.reshape(given.shape),)
    if wants_counts:
        starts = np.flatnonzero(is_first)
        counts = len(line) - starts
        counts[:-1] = starts[1:] - starts[:-1]
        result += (counts,)
    return result if len(result) > 1 else result[0]
