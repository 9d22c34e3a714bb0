"""Coordinates, and conversions between kinds of index."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import by_numpy, counting, known, refuse, require, stored
from offloom.library.shapes import as_tuple, flat, lying_along


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> Any:
    require(indexing in ("xy", "ij"), ValueError, "indexing must be 'xy' or 'ij'")
    lines, ndim = tuple(flat(x) for x in xi), len(xi)
    swapped = indexing == "xy" and ndim > 1
    axes = tuple(1 - at if swapped and at < 2 else at for at in range(ndim))
    views = tuple(lying_along(lines[at], axes[at], ndim) for at in range(ndim))
    if known(sparse):
        return tuple(view.copy() for view in views)
    shape = tuple(len(lines[axis]) for axis in axes)
    return tuple(np.broadcast_to(view, shape).copy() for view in views)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int) -> Any:
    shape = tuple(dimensions)
    result = np.empty((len(shape), *shape), np.arange(0, dtype=dtype).dtype)
    for axis in tuple(range(len(shape))):
        result[axis] = lying_along(counting(0, shape[axis], 1), axis, len(shape))
    return result


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    if np.ndim(base):
        refuse("logspace is supported for one base only", "Raise the bases to a linspace.")
    exponents = np.linspace(start, stop, num, endpoint)
    if dtype is None:
        return np.power(base, exponents)
    if np.dtype(dtype).kind in "fc":
        return np.power(base, exponents).astype(dtype)
    # Truncation would turn a last bit that differs into a whole unit.
    own = np.result_type(base, exponents)
    return by_numpy(own, exponents.shape, np.power, base, exponents).astype(dtype)


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    a = stored(a)
    if a.ndim == 0:
        return np.empty((int(bool(a)), 0), np.int64)
    return np.array(np.nonzero(a)).T


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> Any:
    places, extents, size = stored(indices), as_tuple(shape), 1
    if places.dtype.kind not in "biu" or len(extents) == 0:
        refuse("unravel_index needs integers and a dimension", "Convert with astype(int).")
    for extent in extents:
        require(extent >= 0, ValueError, "negative dimensions are not allowed")
        size *= index(extent)
    rest = places.astype(np.int64)
    require(np.all((rest >= 0) & (rest < size)), ValueError, "an index is out of bounds")
    return _digits(rest[()], extents)


def _digits(number: Any, bases: Any) -> Any:
    if len(bases) == 1:
        return (number,)
    return (*_digits(number // index(bases[-1]), bases[:-1]), number % index(bases[-1]))
