"""Coordinates, and conversions between kinds of index."""

import math
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import by_numpy, counting, known, likely, refuse, require, stored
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


def _is_count(step: Any) -> bool:
    return isinstance(step, (complex, np.complexfloating))


def _grid_axis(cut: Any) -> Any:
    """The start, the step and the length, and the number that stands for the step's type."""
    start, step = 0 if cut.start is None else cut.start, 1 if cut.step is None else cut.step
    if isinstance(start, int) and isinstance(cut.stop, int) and isinstance(step, int):
        require(step != 0, ZeroDivisionError, "division by zero")
        # A range's length is one that the compiler can reason about, but it is never negative.
        shortfall = start - cut.stop if step > 0 else cut.stop - start
        return (
            start,
            step,
            len(range(start, cut.stop, step)) if likely(shortfall < abs(step)) else -1,
            step,
        )
    if not _is_count(step):
        return start, step, math.ceil((cut.stop - start) / step), step
    count = int(abs(step))
    return start, (cut.stop - start) / float(count - 1 or 1), count, abs(step)


def _grid(key: Any, sparse: bool) -> Any:
    if isinstance(key, slice):
        if not _is_count(key.step):
            start = 0 if key.start is None else key.start
            return np.arange(start, key.stop, 1 if key.step is None else key.step)
        return _grid((key,), True)[0]
    axes, numbers = tuple(_grid_axis(cut) for cut in key), (0,)
    for cut, (start, _, _, model) in zip(key, axes):  # noqa: B905
        numbers += (start, cut.stop, model)  # type: ignore[assignment]
    dtype, ndim = np.result_type(*numbers), len(key)
    lines = tuple(
        lying_along(counting(0, count, 1).astype(dtype) * step + start, at, ndim)
        for at, (start, step, count, _) in enumerate(axes)
    )
    if sparse:
        return lines
    result = np.empty((ndim, *[axis[2] for axis in axes]), dtype)
    for at, line in enumerate(lines):
        result[at] = line
    return result


def _joined(key: Any, as_columns: bool) -> Any:
    """`np.r_` and `np.c_`. Python's numbers count as weak."""
    parts = tuple(_piece(item) for item in (key if isinstance(key, tuple) else (key,)))
    dtype = np.result_type(*parts)
    pieces = tuple(np.atleast_1d(np.asarray(part, dtype)) for part in parts)
    if as_columns:
        return np.concatenate(tuple(p if p.ndim > 1 else p[:, None] for p in pieces), -1)
    return np.concatenate(pieces)


def _piece(item: Any) -> Any:
    if isinstance(item, str):
        refuse("np.r_ and np.c_ take no directives in compiled code", "Use np.concatenate.")
    if isinstance(item, slice) and _is_count(item.step):
        return np.linspace(0 if item.start is None else item.start, item.stop, int(abs(item.step)))
    if isinstance(item, slice):
        return _grid(item, True)
    return item if np.isscalar(item) else stored(item)


SUBSCRIPTED: dict[int, Any] = {
    id(np.mgrid): lambda key: _grid(key, False),
    id(np.ogrid): lambda key: _grid(key, True),
    id(np.r_): lambda key: _joined(key, False),
    id(np.c_): lambda key: _joined(key, True),
    id(np.s_): lambda key: key,
}
"""What indexing each of these objects does."""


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
