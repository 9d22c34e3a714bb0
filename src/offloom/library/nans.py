"""Functions that skip or replace NaN."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import known, refuse, require, stored
from offloom.library.statistics import squared_size


def _replaced(a: Any, value: Any) -> Any:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(_replaced(stored(a), 0), axis, dtype, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    a = stored(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, keepdims=keepdims)
    require(dtype is None or np.dtype(dtype).kind in "fc", TypeError, "dtype must be inexact")
    total = nansum(a, axis, dtype, keepdims=keepdims)
    return (total / np.sum(~np.isnan(a), axis, keepdims=keepdims)).astype(total.dtype)


@implements(np.nanprod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.prod(_replaced(stored(a), 1), axis, dtype, keepdims=keepdims)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_replaced(stored(a), 0), axis, dtype)


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = stored(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    deviations = np.where(np.isnan(a), 0, a - nanmean(a, axis, keepdims=True))
    total = np.sum(squared_size(deviations), axis, keepdims=keepdims)
    freedom = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    return np.where(freedom > 0, total / freedom, np.nan).astype(total.dtype)[()]


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _extreme(function: Any, worst: float, a: Any, axis: Any, keepdims: Any) -> Any:
    found = function(_replaced(a, worst), axis, keepdims=keepdims)
    if a.dtype.kind != "f":
        return found
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _extreme(np.min, np.inf, stored(a), axis, keepdims)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _extreme(np.max, -np.inf, stored(a), axis, keepdims)


@implements(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not known(copy) and not isinstance(x, np.ndarray):
        refuse("nan_to_num needs an array to change in place", "Leave out `copy`.")
    source = stored(x)
    result = stored(np.array(source)) if known(copy) else source
    if source.dtype.kind in "fc":
        largest = np.finfo(source.dtype).max
        high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
        for part in (result.real, result.imag) if source.dtype.kind == "c" else (result,):
            finite = np.where(part == np.inf, high, np.where(part == -np.inf, low, part))
            np.copyto(part, np.where(np.isnan(part), nan, finite))
    return result if result.ndim else result[()]
