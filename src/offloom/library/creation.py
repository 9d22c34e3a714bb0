"""New arrays."""

import math
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    counting,
    delegate,
    fill,
    known,
    likely,
    refuse,
    require,
    stored,
)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return fill(
        np.empty(shape, stored(fill_value).dtype if dtype is None else dtype, order), fill_value
    )


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return fill(np.empty(shape, dtype, order), 1)


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return fill(np.empty_like(a, dtype, order, shape=shape), fill_value)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, order, shape=shape)


def from_rows(rows: Any, count: int) -> Any:
    if not likely(count > 0):
        return np.empty(0)
    table = None
    for at, item in enumerate(rows):
        row = stored(item)
        if table is None:
            table = np.empty((count, *row.shape), row.dtype)
        require(table.shape[1:] == row.shape, ValueError, "the rows have different shapes")
        table[at] = row
    assert table is not None
    return table


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Any:
    return np.array(a, order=order)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = None) -> None:
    if casting not in ("same_kind", "unsafe"):
        refuse("this casting is not supported", "Leave it out, or give 'unsafe'.")
    if not np.can_cast(np.result_type(src, dst), dst.dtype, casting):
        raise TypeError("copyto cannot cast the source according to the rule 'same_kind'")
    if where is not None:
        require(stored(where).dtype.kind == "b", TypeError, "`where` must be boolean")
    dst[...] = src if where is None else np.where(where, np.asarray(src, dst.dtype), dst)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    grids = np.indices(shape, dtype)
    return function(*[grids[axis] for axis in range(len(shape))], **kwargs)


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    values = np.array(list(iter), dtype)
    require(count <= len(values), ValueError, "iterator too short")
    message = "compiled code takes all of the iterator's items, so `count` must be their number"
    require(count < 0 or count == len(values), NotImplementedError, message)
    return values


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return tril(np.ones((N, N if M is None else M), dtype), k)


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: Any = True) -> Any:
    return x.astype(dtype, copy=copy)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return np.atleast_1d(np.asarray(a, dtype, "C"))


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.atleast_1d(np.asarray(a, dtype, "F"))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    result = np.zeros((N, N if M is None else M), dtype)
    rows, columns = result.shape
    for row in range(max(0, -int(k)), min(rows, columns - int(k))):
        result[row, row + int(k)] = 1
    return result


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        return arange(0, start, step, dtype)
    own = np.result_type(np.int64, stored(start), stored(stop), stored(step))
    result = own if dtype is None else np.dtype(dtype)
    if result.kind in "bc" or own.kind == "c" or (result.kind in "iu" and own.kind == "f"):
        refuse(
            "arange is not supported with these types", "Count in integers and convert afterwards."
        )
    if own.kind == "i" and result.kind in "iu":
        require(step != 0, ZeroDivisionError, "division by zero")
        if np.result_type(start, stop).itemsize < 8:
            # NumPy measures the distance in the bounds' own type, where it may wrap.
            stop = int(start) + int(stop - start)
        return counting(start, stop, step).astype(result)
    # NumPy takes its step from the first two elements.
    first = np.asarray(start, result)[()]
    delta = np.asarray(start + step, result)[()] - first
    length = (stop - start) / step
    require(bool(np.isfinite(length)), ValueError, "arange: cannot compute length")
    values = first + counting(0, math.ceil(length), 1).astype(result) * delta
    values[:1] = first
    values[1:2] = start + step
    return values


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if np.ndim(start) or np.ndim(stop):
        return delegate(np.linspace, start, stop, num, endpoint, dtype=dtype)
    require(num >= 0, ValueError, "the number of samples must be non-negative")
    own = np.result_type(start, stop, 0.0)
    first, last = np.asarray(start, own)[()], np.asarray(stop, own)[()]
    intervals = int(num) - 1 if known(endpoint) else int(num)
    step = (last - first) / max(intervals, 1)
    values = counting(0, num, 1).astype(own)
    if step == 0:
        values[:] = values / max(intervals, 1) * (last - first) + first
    else:
        values[:] = values * step + first
    if known(endpoint) and num > 1:
        values[-1] = last
    if dtype is None:
        return values
    return (np.floor(values) if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def _triangle(m: Any, k: Any, upper: bool) -> Any:
    if not isinstance(m, np.ndarray):
        m = stored(m)
    rows, columns = m.shape[-min(m.ndim, 2)], m.shape[-1]
    column, diagonal = counting(0, columns, 1), (counting(0, rows, 1) + k)[:, None]
    return np.where(column >= diagonal if upper else column <= diagonal, m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, True)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return _triangle(m, k, False)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v = stored(v)
    require(1 <= v.ndim <= 2, ValueError, "Input must be 1- or 2-d.")
    down, across = max(-index(k), 0), max(index(k), 0)
    if v.ndim == 2:
        return np.diagonal(v[down:, across:])
    result = np.zeros((len(v) + down + across,) * 2, v.dtype)
    for at in range(len(v)):
        result[at + down, at + across] = v[at]
    return result
