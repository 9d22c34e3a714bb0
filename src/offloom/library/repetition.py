"""Arrays made of chosen or repeated elements of another."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    axes_of,
    delegate,
    has_whole_rows,
    likely,
    refuse,
    require,
    stored,
)
from offloom.library.shapes import along, as_tuple, flat


def _with_axis(a: Any, axis: Any) -> Any:
    """The array and its axis, counted from the front. No axis means the flattened array's."""
    if axis is None:
        return flat(a), 0
    a = np.atleast_1d(stored(a))
    return a, axes_of(index(axis), a.ndim)[0]


def _integers(data: Any) -> Any:
    array = stored(data)
    if array.dtype.kind not in "biu":
        refuse("indices and counts must be integers", "Convert them with astype(int).")
    return array.astype(np.int64, copy=False)


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    require(mode in ("raise", "wrap", "clip"), ValueError, "mode must be raise, wrap or clip")
    source, number = _with_axis(a, axis)
    places, length = _integers(indices), source.shape[number]
    if mode != "raise":
        places = places % length if mode == "wrap" else np.clip(places, 0, length - 1)
    if 0 in source.shape[number + 1 :] and 0 not in source.shape[:number]:
        # NumPy checks the indices although each selects nothing.
        inside = np.all((places >= -length) & (places < length))
        require(inside, IndexError, "an index is out of bounds")
    taken = source[(*(slice(None),) * number, places)]
    return np.asarray(taken, order="C") if places.ndim else taken.copy()


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    a, given = stored(A), tuple(index(count) for count in as_tuple(reps))
    counts = (1,) * (a.ndim - len(given)) + given
    a = a[(*(None,) * (len(counts) - a.ndim), ...)]
    blocks = np.empty(
        tuple((a.shape if at % 2 else counts)[at // 2] for at in range(2 * a.ndim)), a.dtype
    )
    blocks[...] = a[(*(None, slice(None)) * a.ndim, ...)]
    return blocks.reshape(tuple(counts[axis] * a.shape[axis] for axis in range(a.ndim)))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    source, number = _with_axis(a, axis)
    before, length, after = source.shape[:number], source.shape[number], source.shape[number + 1 :]
    if isinstance(repeats, int):
        require(repeats >= 0 or length == 0, ValueError, "repeats must not be negative")
        times = max(int(repeats), 0)
        runs = np.empty((*before, length, times, *after), source.dtype)
        runs[...] = np.expand_dims(source, number + 1)
        return runs.reshape((*before, length * times, *after))
    if isinstance(repeats, np.ndarray) and repeats.dtype == np.uint64:
        refuse("only some versions of NumPy repeat by uint64 counts", "Convert them to int64.")
    counts = np.broadcast_to(_integers(repeats), (length,))
    require(np.all(counts >= 0), ValueError, "repeats may not contain negative values")
    items = source if source.ndim == 1 else np.arange(length)
    runs = np.empty(counts.sum(), items.dtype)
    place = 0
    for at in range(length):
        left = counts[at]
        while left > 0:
            runs[place] = items[at]
            place, left = place + 1, left - 1
    return runs if source.ndim == 1 else take(source, runs, number)


def _stretched(items: Any, length: int) -> Any:
    if np.ndim(items) == 0:
        return (items,) * length
    require(len(items) == 1 or len(items) == length, ValueError, "pad needs a pair for each axis")
    return tuple(items[at if len(items) > 1 else 0] for at in range(length))


def _pairs(given: Any, ndim: int) -> Any:
    """One (before, after) for each axis."""
    require(np.ndim(given) <= 2, ValueError, "pad needs a pair for each axis")
    if np.ndim(given) < 2:
        return (_stretched(given, 2),) * ndim
    return tuple(_stretched(row, 2) for row in _stretched(given, ndim))


def _folded(place: int, length: int, mode: str, is_near: bool) -> int:
    """The place inside an axis whose value this one takes. A near one is at most a length away."""
    if mode == "edge":
        return min(max(place, 0), length - 1)
    if mode == "wrap":
        return place % max(length, 1)
    twice = int(mode == "symmetric")
    period = max(2 * (length - 1 + twice), 1)
    phase = max(place, -place - twice) if is_near else place % period
    return min(phase, period - phase - twice)


def _extend(result: Any, a: Any, widths: Any, mode: str, in_parts: bool) -> None:
    """Every row comes straight from `a`, so that this can be a stage of a pipeline."""
    (before, after), length = widths[0], len(a)
    is_near = likely(before < length and after < length) if mode != "edge" else True

    def copy(to: int, source: int) -> None:
        if a.ndim == 1:
            result[to] = a[source]
        else:
            _extend(result[to], a[source], widths[1:], mode, a.ndim <= 3)

    def fold(first: int, stop: int) -> None:
        for at in range(first, stop):
            copy(at, _folded(at - before, length, mode, is_near))

    if in_parts:
        fold(0, before)
        for at in range(length):
            copy(before + at, at)
        fold(before + length, before + length + after)
    else:
        fold(0, before + length + after)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        require(constant_values is None, ValueError, "this mode takes no values")
        return delegate(np.pad, array, pad_width, mode)
    require(mode == "constant" or constant_values is None, ValueError, "this mode takes no values")
    require(stored(pad_width).dtype.kind == "i", TypeError, "`pad_width` must be of integral type")
    a = stored(array)
    axes = tuple(range(a.ndim))
    widths = tuple((int(before), int(after)) for before, after in _pairs(pad_width, a.ndim))
    for before, after in widths:
        require(before >= 0 and after >= 0, ValueError, "a width must not be negative")
    result = np.empty_like(a, shape=tuple(widths[n][0] + a.shape[n] + widths[n][1] for n in axes))
    if mode != "constant" and a.ndim > 0:
        for axis in axes:
            is_kept = widths[axis][0] + widths[axis][1] == 0
            require(a.shape[axis] > 0 or is_kept, ValueError, "cannot extend an empty axis")
        if has_whole_rows(a.T) and not has_whole_rows(a):
            _extend(result.T, a.T, widths[::-1], mode, False)
        else:
            _extend(result, a, widths, mode, a.ndim == 1)
        return result
    middle = tuple(slice(widths[n][0], widths[n][0] + a.shape[n]) for n in axes)
    result[(*middle, ...)] = a
    values = stored(0 if constant_values is None else constant_values)
    for axis in axes:
        # Later axes fill the corners.
        band = result[(*(slice(None),) * (axis + 1), *middle[axis + 1 :])]
        (before, after), length = widths[axis], a.shape[axis]
        for side, first, count in ((0, 0, before), (1, before + length, after)):
            value = _pairs(values, a.ndim)[axis][side][()]
            margin = along(band, (axis,), slice(first, first + count))
            margin[...] = value.item() if values.ndim == 2 and len(values) > 1 else value
    return result
