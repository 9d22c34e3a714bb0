"""Index arrays, and indexing by them."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, counting, known, require, stored
from offloom.library.shapes import flat, lying_along


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    return tuple(lying_along(_as_indices(line), at, len(args)) for at, line in enumerate(args))


def _as_indices(line: Any) -> Any:
    given = stored(line)
    require(given.ndim == 1, ValueError, "Cross index must be 1 dimensional")
    return np.flatnonzero(given) if given.dtype.kind == "b" else given


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (stored(np.arange(n)),) * known(ndim)


def _along_axis(shape: Any, indices: Any, axis: Any) -> Any:
    require(indices.dtype.kind in "iu", IndexError, "`indices` must be an integer array")
    require(indices.ndim == len(shape), ValueError, "`indices` and `arr` differ in dimensions")
    (number,) = axes_of(axis, len(shape))
    return tuple(
        indices if at == number else lying_along(counting(0, shape[at], 1), at, len(shape))
        for at in range(len(shape))
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    a = flat(arr) if axis is None else stored(arr)
    return a[_along_axis(a.shape, stored(indices), 0 if axis is None else axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_along_axis(arr.shape, stored(indices), known(axis))] = values


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    extents, place = tuple(dims), np.int64(0)
    require(len(multi_index) == len(extents), ValueError, "one index is needed for each dimension")
    for at, extent in enumerate(extents):
        given = stored(multi_index[at])
        require(given.dtype.kind in "biu", TypeError, "only int indices permitted")
        require(np.all((given >= 0) & (given < extent)), ValueError, "invalid entry in coordinates")
        place = place * np.int64(extent) + given.astype(np.int64)
    return place
