"""Arrays made of chosen or repeated elements of another."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, counting, delegate, refuse, require, stored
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


def _folded(places: Any, length: int, mode: str) -> Any:
    """The places inside an axis whose values these places outside it take."""
    if mode == "edge":
        return np.clip(places, 0, length - 1)
    if mode == "wrap":
        return places % length
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    phase = places % period
    return np.minimum(phase, period - phase - int(mode == "symmetric"))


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
    middle = tuple(slice(widths[n][0], widths[n][0] + a.shape[n]) for n in axes)
    result[(*middle, ...)] = a
    values = stored(0 if constant_values is None else constant_values)
    for axis in axes:
        # Later axes fill the corners, from margins that are complete by then.
        band = result[(*(slice(None),) * (axis + 1), *middle[axis + 1 :])]
        (before, after), length = widths[axis], a.shape[axis]
        for side, first, count in ((0, 0, before), (1, before + length, after)):
            margin = along(band, (axis,), slice(first, first + count))
            if mode == "constant":
                value = _pairs(values, a.ndim)[axis][side][()]
                margin[...] = value.item() if values.ndim == 2 and len(values) > 1 else value
            else:
                require(length > 0 or count == 0, ValueError, "cannot extend an empty axis")
                places = _folded(counting(0, count, 1) + (first - before), length, mode)
                margin[...] = take(band, places + before, axis)
    return result
