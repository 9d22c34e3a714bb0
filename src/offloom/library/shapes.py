"""Views and rearrangements."""

import math
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    axes_of,
    empty_laid_out_as,
    is_constant,
    known,
    likely,
    on_device,
    require,
    rolled,
    stored,
)

_SHORT_SHIFT = 8
"""Up to here, the ends that wrap around are peeled off a loop."""


def _array(a: Any) -> Any:
    return a if isinstance(a, np.ndarray) else stored(a)


@implements(np.shape)
def shape(a: Any) -> Any:
    return _array(a).shape


@implements(np.ndim)
def ndim(a: Any) -> Any:
    return _array(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    return _array(a).size if axis is None else _array(a).shape[axis]


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> Any:
    return _array(x).dtype.kind == "c"


@implements(np.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    return np.asarray(a, order=order).reshape(-1, order=order)


@implements(np.atleast_1d)
def atleast_1d(a: Any, /) -> Any:
    return _array(a) if np.ndim(a) else stored(a)[None]


@implements(np.atleast_2d)
def atleast_2d(a: Any, /) -> Any:
    return _array(a) if np.ndim(a) > 1 else atleast_1d(a)[None]


@implements(np.atleast_3d)
def atleast_3d(a: Any, /) -> Any:
    return _array(a) if np.ndim(a) > 2 else atleast_2d(a)[..., None]


def flat(a: Any) -> Any:
    """The elements in one dimension, for reading. Unlike `ravel`, it never copies a vector."""
    return stored(a) if np.ndim(a) == 1 else np.ravel(a)


def as_tuple(counts: Any) -> Any:
    return tuple(counts) if np.ndim(counts) else (counts,)


def lying_along(line: Any, axis: int, ndim: int) -> Any:
    """A vector as an array that broadcasts along every other axis."""
    return line[tuple(slice(None) if at == axis else None for at in range(ndim))]


def place_in(shape: Any, position: Any) -> Any:
    """The indices of an element that is counted in row-major order, from either end."""
    at, size = index(position), math.prod(shape)
    require(-size <= at < size, IndexError, "index {} is out of bounds", at)
    rest, place = at + size if at < 0 else at, shape[:0]
    for extent in shape[:0:-1]:
        rest, place = rest // extent, (rest % extent, *place)
    return (rest, *place)[: len(shape)]


def reduced_shape(shape: Any, axis: Any, keepdims: Any) -> Any:
    axes, result = axes_of(axis, len(shape)), shape[:0]
    for at in tuple(range(len(shape))):
        result += (shape[at],) if at not in axes else (1,) if known(keepdims) else ()
    return result


def mapped(function: Any, a: Any, dtype: Any) -> Any:
    """The function of each element. It is a scalar if `a` has no dimensions."""
    result = np.empty(a.shape, dtype)
    _map_into(result, function, a)
    return result if a.ndim else result[()]


def _map_into(out: Any, function: Any, a: Any) -> None:
    if a.ndim == 0:
        out[()] = function(a[()])
    else:
        for at in range(len(a)):
            _map_into(out[at, ...], function, a[at, ...])


def along(a: Any, axes: Any, key: Any) -> Any:
    """Indexes each of the axes with the key."""
    return a[(*[key if axis in axes else slice(None) for axis in range(a.ndim)], ...)]


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = stored(m)
    return along(m, axes_of(axis, m.ndim), slice(None, None, -1))[()]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = stored(m)
    first, second = axes_of(tuple(axes), m.ndim)
    if k % 4 == 0:
        return m[:]
    if k % 4 == 2:
        return flip(m, (first, second))
    return np.swapaxes(flip(m, second) if k % 4 == 1 else flip(m, first), first, second)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = stored(a)
    total = a.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    axes = axes_of(axis, total)
    return a[(*[None if at in axes else slice(None) for at in range(total)], ...)]


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    if axis is None:
        return _without_units(stored(a), 0)
    a = stored(a)
    if a.ndim == 0 and np.ndim(axis) == 0 and known(axis) in (0, -1):
        return a
    axes = axes_of(axis, a.ndim)
    for number in axes:
        require(a.shape[number] == 1, ValueError, "cannot squeeze an axis whose size is not one")
    return along(a, axes, 0)


def _without_units(a: Any, axis: int) -> Any:
    """The rank depends on the data. Each that a guard does not rule out gets its own code."""
    if axis == a.ndim:
        return a
    if likely(a.shape[axis] != 1):
        return _without_units(a, axis + 1)
    return _without_units(along(a, (axis,), 0), axis)


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = stored(a)
    require(n >= 0 and a.ndim > 0, ValueError, "diff needs a dimension, and an order of 0 or more")
    if known(n) == 0:
        return a
    axes = axes_of(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = reduced_shape(a.shape, axis, True)
        return diff(
            concatenate((*_margin(prepend, edge), a, *_margin(append, edge)), axis), n, axis
        )
    later, earlier = along(a, axes, slice(1, None)), along(a, axes, slice(None, -1))
    if known(n) == 1:
        return later != earlier if a.dtype.kind == "b" else later - earlier
    return diff(diff(a, 1, axis), known(n) - 1, axis)


def _margin(values: Any, shape: Any) -> Any:
    if values is None:
        return ()
    return (values if np.ndim(values) else np.broadcast_to(values, shape),)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = _array(a)
    if axis is None and a.ndim != 1:
        return roll(np.ravel(a), shift, 0).reshape(a.shape)
    axis = 0 if axis is None else axis
    if np.ndim(shift) or np.ndim(axis):
        shifts, axes = as_tuple(shift), as_tuple(axis)
        count = max(len(shifts), len(axes))
        valid = len(shifts) in (1, count) and len(axes) in (1, count)
        require(valid, ValueError, "`shift` and `axis` differ in length")
        if count == 0:
            return np.copy(a)
        rest = a if count == 1 else roll(a, shifts[len(shifts) > 1 :], axes[len(axes) > 1 :])
        return roll(rest, shifts[0], axes[0])
    return _roll_along(a, int(shift), axes_of(axis, a.ndim))


def _roll_along(a: Any, shift: int, axes: Any) -> Any:
    length = a.shape[axes[0]]
    if is_constant(shift) and abs(shift) <= _SHORT_SHIFT and likely(abs(shift) <= length):
        return rolled(a, axes[0], shift)
    moved = shift % max(length, 1)
    return rolled(a, axes[0], moved) if on_device() else _in_two_parts(a, moved, axes)


def _in_two_parts(data: Any, moved: int, axes: Any) -> Any:
    """An index that may wrap anywhere would keep a CPU from loading whole vectors."""
    a, length = stored(data), data.shape[axes[0]]
    result = np.empty_like(a)
    along(result, axes, slice(moved, None))[...] = along(a, axes, slice(length - moved))
    along(result, axes, slice(moved))[...] = along(a, axes, slice(length - moved, None))
    return result


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    parts = tuple(np.ravel(part) if axis is None else stored(part) for part in arrays)
    require(len(parts) > 0 and parts[0].ndim > 0, ValueError, "there is nothing to concatenate")
    first = parts[0]
    (number,) = axes_of(0 if axis is None else axis, first.ndim)
    before, after, length = first.shape[:number], first.shape[number + 1 :], 0
    for part in parts:
        require(
            part.ndim == first.ndim, ValueError, "the arrays differ in their number of dimensions"
        )
        same = part.shape[:number] == before and part.shape[number + 1 :] == after
        require(same, ValueError, "cannot concatenate shapes {} and {}", first.shape, part.shape)
        length += part.shape[number]
    result, start = empty_laid_out_as(parts, (*before, length, *after), np.result_type(*parts)), 0
    for part in parts:
        along(result, (number,), slice(start, start + part.shape[number]))[...] = part
        start += part.shape[number]
    return result


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0) -> Any:
    return concatenate(tuple(expand_dims(part, axis) for part in arrays), axis)


@implements(np.vstack)
def vstack(tup: Any) -> Any:
    return concatenate(tuple(atleast_2d(part) for part in tup))


@implements(np.hstack)
def hstack(tup: Any) -> Any:
    parts = tuple(atleast_1d(part) for part in tup)
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return concatenate(tuple(atleast_3d(part) for part in tup), 2)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    a = stored(ary)
    if np.ndim(indices_or_sections):
        cuts = (0, *tuple(indices_or_sections), a.shape[axis])
    else:
        count = known(indices_or_sections)
        require(count > 0, ValueError, "number sections must be larger than 0")
        each, extra = divmod(a.shape[axis], count)
        cuts = tuple(at * each + min(at, extra) for at in range(count + 1))
    axes = axes_of(axis, a.ndim)
    return [along(a, axes, slice(cuts[at], cuts[at + 1])) for at in tuple(range(len(cuts) - 1))]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0:
        is_even = np.shape(ary)[axis] % indices_or_sections == 0
        require(is_even, ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    require(np.ndim(ary) > 0, ValueError, "hsplit only works on arrays of 1 or more dimensions")
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    require(np.ndim(ary) > 1, ValueError, "vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    require(np.ndim(x) > 1, ValueError, "the array must have at least two dimensions")
    return np.swapaxes(x, -1, -2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return concatenate(tuple(part if np.ndim(part) > 1 else atleast_2d(part).T for part in tup), 1)
