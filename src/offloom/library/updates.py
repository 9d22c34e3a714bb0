"""Writes to chosen elements of an array."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import refuse, require, stored


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    require(a.ndim >= 2, ValueError, "array must be at least 2-d")
    is_cube = a.shape == (len(a),) * a.ndim
    require(a.ndim == 2 or is_cube, ValueError, "all dimensions must be of equal length")
    a, values = stored(a), np.ravel(np.array(val, a.dtype))
    for at in range(min(a.shape) if len(values) else 0):
        a[(at,) * a.ndim] = values[at % len(values)]


def at(ufunc: Any, a: Any, indices: Any, b: Any = None, /) -> None:
    """`ufunc.at`. Indices and operands are copied, since they may be parts of `a`."""
    require(isinstance(a, np.ndarray), TypeError, "the first operand must be an array")
    require(ufunc.nin == (1 if b is None else 2), ValueError, "wrong number of operands")
    a = stored(a)
    keys = tuple(_places(key) for key in (indices if isinstance(indices, tuple) else (indices,)))
    common = np.broadcast_shapes(*[key.shape for key in keys])
    places = tuple(np.broadcast_to(key, common) for key in keys)
    shape = common + a.shape[len(keys) :]
    _update(ufunc, a, places, () if b is None else (np.broadcast_to(np.array(b), shape),))


def _places(key: Any) -> Any:
    if (
        key is None
        or key is Ellipsis
        or isinstance(key, slice)
        or stored(key).dtype.kind not in "iu"
    ):
        refuse("`at` is supported with integer indices only", "Slice first, or use np.nonzero.")
    return np.array(key)


def _update(ufunc: Any, a: Any, places: Any, operands: Any) -> None:
    if places[0].ndim:
        for row in range(len(places[0])):
            inner = tuple(place[row] for place in places)
            _update(ufunc, a, inner, tuple(operand[row] for operand in operands))
    else:
        key = tuple(place[()] for place in places)
        a[key] = ufunc(a[key], *operands).astype(a.dtype)
