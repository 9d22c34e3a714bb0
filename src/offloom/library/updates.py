"""Writes to chosen elements of an array."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import counting, operands_for, refuse, require, stored
from offloom.library.shapes import flat, place_in


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    require(a.ndim >= 2, ValueError, "array must be at least 2-d")
    is_cube = a.shape == (len(a),) * a.ndim
    require(a.ndim == 2 or is_cube, ValueError, "all dimensions must be of equal length")
    a, values = stored(a), np.ravel(np.array(val, a.dtype))
    for at in range(min(a.shape) if len(values) else 0):
        a[(at,) * a.ndim] = values[at % len(values)]


@implements(np.put)
def put(a: Any, ind: Any, v: Any) -> None:
    places, values = np.ravel(np.array(ind)), np.ravel(np.array(v, a.dtype))
    for at in range(len(places) if len(values) else 0):
        a[place_in(a.shape, places[at])] = values[at % len(values)]


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    chosen, given = stored(mask), flat(np.array(values, a.dtype) if np.isscalar(values) else values)
    require(chosen.size == a.size, ValueError, "mask and data must be the same size")
    require(np.can_cast(given.dtype, a.dtype), TypeError, "the values cannot be cast safely")
    if len(given):
        repeated = given[counting(0, a.size, 1) % len(given)].reshape(a.shape)
        a[...] = np.where(chosen.reshape(a.shape), repeated, a)


PLACE_OF_OUT: dict[int, int | None] = {
    id(getattr(np, name)): place
    for place, names in {
        2: "all any argmax argmin concatenate dot matmul max min amax amin outer ptp round around",
        3: "clip cumprod cumsum mean nanmean nansum prod std sum take var",
        None: "einsum median nanmax nanmin stack trace",
    }.items()
    for name in names.split()
}
"""The functions whose `out` goes to `deliver`, and its position if it can be given by one."""


def deliver(function: Any, result: Any, out: Any) -> Any:
    require(isinstance(out, np.ndarray), TypeError, "`out` must be an array")
    if function is np.clip or function is np.matmul:  # As ufuncs, they broadcast and cast.
        np.copyto(out, result)
        return out
    if out.dtype != result.dtype:
        refuse("`out` must have the dtype of the result", "Assign the result to it instead.")
    require(
        out.shape == result.shape, ValueError, "`out` has shape {}, not {}", out.shape, result.shape
    )
    out[...] = result
    return out


def put_flat(a: Any, key: Any, value: Any) -> None:
    if isinstance(key, (int, np.integer)):
        a[place_in(a.shape, key)] = value
    else:
        put(a, np.arange(a.size)[key], value)


def get_flat(a: Any, key: Any) -> Any:
    return (
        a[place_in(a.shape, key)] if isinstance(key, (int, np.integer)) else np.ravel(a)[key].copy()
    )


def with_options(
    ufunc: Any,
    operands: Any,
    out: Any = None,
    *,
    where: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    """A call of a ufunc. Without `out`, the elements that `where` leaves out may be anything."""
    if casting not in ("same_kind", "unsafe"):
        refuse("this casting is not supported", "Leave it out, or give 'unsafe'.")
    if dtype is not None:
        operands = operands_for(ufunc, operands, dtype, casting)
    if where is not None:
        where = stored(where)
        require(where.dtype.kind == "b", TypeError, "`where` must be boolean")
        if ufunc is np.power and np.result_type(*operands).kind == "i":
            refuse("`where` is not supported for powers of integers", "Use np.where.")
    result = ufunc(*operands)
    if out is None:
        return result if where is None else np.where(where, result, result)[()]
    target = out[0] if isinstance(out, tuple) else out
    require(np.can_cast(result.dtype, target.dtype, casting), TypeError, "cannot cast the output")
    converted = result.astype(target.dtype)
    np.copyto(target, converted if where is None else np.where(where, converted, target))
    return target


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
