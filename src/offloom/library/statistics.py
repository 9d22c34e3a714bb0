"""Reductions and scans."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    axes_of,
    known,
    likely,
    reduce,
    refuse,
    require,
    stored,
)
from offloom.library.shapes import lying_along


@implements(np.sum)
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None
) -> Any:
    return reduce(np.add, a, axis, dtype, keepdims, initial)


@implements(np.prod)
def prod(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, initial: Any = None
) -> Any:
    return reduce(np.multiply, a, axis, dtype, keepdims, initial)


@implements(np.max, np.amax)
def max_(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    return reduce(np.maximum, a, axis, None, keepdims, initial)


@implements(np.min, np.amin)
def min_(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    return reduce(np.minimum, a, axis, None, keepdims, initial)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = stored(a)
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@implements(np.any)
def any_(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.logical_or, a, axis, np.bool_, keepdims)


@implements(np.all)
def all_(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.logical_and, a, axis, np.bool_, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.add, np.not_equal(a, 0), axis, np.int64, keepdims)


def _count(shape: Any, axis: Any) -> Any:
    """A NumPy integer, so that a float32 total is divided in float64, as NumPy's is."""
    count = 1
    for number in axes_of(axis, len(shape)):
        count *= shape[number]
    return np.int64(count)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    if not isinstance(a, np.ndarray):
        a = np.asarray(a)
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    total = reduce(np.add, a, axis, dtype, keepdims)
    return (total / _count(a.shape, axis)).astype(total.dtype)


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Any:
    a = stored(a)
    if dtype is not None and np.dtype(dtype).kind != "f":
        refuse("var and std need a float dtype", "Leave out `dtype`.")
    centre = mean(a, axis, dtype, keepdims=True)
    total = reduce(np.add, squared_size(a - centre), axis, dtype, keepdims)
    return (total / np.maximum(_count(a.shape, axis) - ddof, 0)).astype(total.dtype)


def squared_size(a: Any) -> Any:
    return np.square(a.real) + np.square(a.imag) if a.dtype.kind == "c" else np.square(a)


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        plain = mean(a, axis, keepdims=keepdims)
        require(plain.size > 0, ZeroDivisionError, "division by zero")
        return plain
    a, given = stored(a), stored(weights)
    axes = axes_of(axis, a.ndim)
    if axis is None or (given.ndim == a.ndim and len(axes) < a.ndim):
        error = TypeError if axis is None else ValueError
        require(given.shape == a.shape, error, "the shapes of a and weights differ")
    elif len(axes) > 1:
        refuse("weights are supported along one axis or all", "Give them the array's shape.")
    else:
        require(given.shape == (a.shape[axes[0]],), ValueError, "the weights do not fit the axis")
        given = lying_along(given, axes[0], a.ndim)
    dtype = np.result_type(a, given, np.float64 if a.dtype.kind in "biu" else a.dtype)
    scale = reduce(np.add, given, axis, dtype, keepdims)
    require(np.all(scale != 0), ZeroDivisionError, "the weights sum to zero")
    return reduce(np.add, a.astype(dtype) * given.astype(dtype), axis, None, keepdims) / scale


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    rows = _variables(m, rowvar)
    if y is not None:
        # Unlike `m`, a `y` of one row is always one variable.
        more = np.atleast_2d(stored(y))
        rows = np.concatenate((rows, _variables(more, known(rowvar) or len(more) == 1)))
    lost = (0 if bias else 1) if ddof is None else ddof
    require(lost == int(lost), ValueError, "ddof must be integer")
    rows = stored(rows.astype(np.result_type(rows, np.float64), copy=False))
    centred = stored(rows - mean(rows, 1, keepdims=True))
    result = centred @ centred.T.conj()
    result *= np.true_divide(1, max(rows.shape[1] - lost, 0))
    return result if likely(len(result) != 1) else result[0, 0, ...]


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    c = cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diag(c).real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        np.clip(part, -1, 1, out=part)
    return c


def _variables(data: Any, rowvar: Any) -> Any:
    data = stored(data)
    require(data.ndim <= 2, ValueError, "the data have more than 2 dimensions")
    return np.atleast_2d(data) if data.ndim < 2 or rowvar else data.T


def _along(a: Any, axis: Any) -> Any:
    """The array with this axis last; flattened if there is none."""
    return np.ravel(a) if axis is None or np.ndim(a) == 0 else np.moveaxis(a, axis, -1)


def _first_extreme(rows: Any, ufunc: Any, out: Any) -> None:
    if rows.ndim > 1:
        for at in range(len(rows)):
            _first_extreme(rows[at], ufunc, out[at, ...])
    else:
        best, found = reduce(ufunc, rows), len(rows)
        for at in range(len(rows)):
            found = min(found, at if (rows[at] == best) | (rows[at] != rows[at]) else len(rows))
        out[()] = found


def _arg_extreme(ufunc: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    a = stored(a)
    rows = _along(a, axis)
    require(rows.shape[-1] > 0, ValueError, "attempt to get argmin or argmax of an empty sequence")
    out = np.empty(rows.shape[:-1], np.int64)
    _first_extreme(rows, ufunc, out)
    if known(keepdims) and a.ndim:
        return out.reshape((1,) * a.ndim) if axis is None else np.expand_dims(out, axis)
    return out[()]


@implements(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _arg_extreme(np.maximum, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _arg_extreme(np.minimum, a, axis, keepdims)
