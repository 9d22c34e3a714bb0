"""Running totals, and the places of elements that are not zero.

On a device such a loop becomes a scan. The CPU's threads take blocks of it, in two passes.
"""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    add_in_any_order,
    in_any_order,
    in_loop,
    is_exact,
    known,
    on_device,
    reduce,
    require,
    stored,
)

_BLOCK = 2**16


def _scan_rows(ufunc: Any, rows: Any, out: Any) -> None:
    if rows.ndim > 1:
        for at in range(len(rows)):
            _scan_rows(ufunc, rows[at], out[at])
    elif len(rows):
        is_free = on_device() and ufunc is np.add and out.dtype.kind in "fc" and not is_exact()
        step = add_in_any_order if is_free else ufunc
        out[0] = total = rows[0].astype(out.dtype)
        for at in range(1, len(rows)):
            out[at] = total = step(total, rows[at].astype(out.dtype))


def _sum_in_blocks(line: Any, out: Any) -> None:
    """Each block gets the very sum that the one before it ends with, so no step goes backwards."""
    n = len(line)
    ends = np.empty((n + _BLOCK - 1) // _BLOCK, out.dtype)
    for block in in_any_order(len(ends)):
        first = block * _BLOCK
        _scan_rows(np.add, line[first : first + _BLOCK], out[first : first + _BLOCK])
        ends[block] = out[min(first + _BLOCK, n) - 1]
    for block in range(1, len(ends)):
        ends[block] = np.add(ends[block - 1], ends[block])
    for block in in_any_order(1, len(ends)):
        before = ends[block - 1]
        for at in range(block * _BLOCK, min((block + 1) * _BLOCK, n)):
            out[at] = np.add(before, out[at])


def _scan(ufunc: Any, a: Any, axis: Any, dtype: Any) -> Any:
    source = np.ravel(a) if np.ndim(a) != 1 and (axis is None or np.ndim(a) == 0) else stored(a)
    result = np.empty_like(source, reduce(ufunc, np.zeros(1, source.dtype), 0, dtype).dtype)
    along = 0 if axis is None else axis
    rows, out = np.moveaxis(source, along, -1), np.moveaxis(result, along, -1)
    is_free = ufunc is np.add and (result.dtype.kind in "iu" or not is_exact())
    if is_free and rows.ndim == 1 and not (on_device() or in_loop()):
        _sum_in_blocks(rows, out)
    else:
        _scan_rows(ufunc, rows, out)
    return result


def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    require(np.ndim(array) > 0, TypeError, "cannot accumulate on a scalar")
    return _scan(ufunc, array, known(axis), dtype)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _scan(np.add, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _scan(np.multiply, a, axis, dtype)


@implements(np.nonzero)
def nonzero(a: Any) -> Any:
    a = stored(a)
    require(a.ndim > 0, ValueError, "nonzero of a 0-dimensional array is not allowed")
    if on_device() or in_loop():
        found = np.empty((a.ndim, np.count_nonzero(a)), np.int64)
        _list_nonzero(a, (), found, 0)
    else:
        found = _nonzero_in_blocks(a)
    return tuple(found[axis] for axis in range(a.ndim))


def _nonzero_in_blocks(a: Any) -> Any:
    rows = max(_BLOCK * len(a) // max(a.size, 1), 1)
    starts = np.zeros((len(a) + rows - 1) // rows + 1, np.int64)
    for block in in_any_order(len(starts) - 1):
        starts[block + 1] = np.count_nonzero(a[block * rows : (block + 1) * rows])
    for block in range(1, len(starts)):
        starts[block] += starts[block - 1]
    found = np.empty((a.ndim, starts[-1]), np.int64)
    for block in in_any_order(len(starts) - 1):
        count, end = int(starts[block]), int(starts[block + 1])
        for row in range(block * rows, min((block + 1) * rows, len(a))):
            if count >= end:
                break
            count = _note_all(a[row], (row,), found, count, end)
    return found


def _note_all(a: Any, place: Any, found: Any, count: int, end: int) -> int:
    """The next one overwrites what a zero leaves, which spares a branch that is hard to predict."""
    if np.ndim(a):
        for at in range(len(a)):
            count = _note_all(a[at], (*place, at), found, count, end)
    elif count < end:
        for axis, index in enumerate(place):
            found[axis, count] = index
        count += int(a != 0)
    return count


def _list_nonzero(a: Any, place: Any, found: Any, count: int) -> int:
    for at in range(len(a)):
        if a.ndim > 1:
            count = _list_nonzero(a[at], (*place, at), found, count)
        elif a[at]:
            for axis, index in enumerate((*place, at)):
                found[axis, count] = index
            count += 1
    return count


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(np.ravel(a))[0]
