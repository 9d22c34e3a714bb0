"""Functions that apply the user's function to the parts of an array."""

import math
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, refuse, require, stored
from offloom.library.shapes import place_in


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    a = stored(arr)
    (number,), lines = axes_of(index(axis), a.ndim), np.moveaxis(a, axis, -1)
    outer = lines.shape[:-1]
    require(0 not in outer, ValueError, "cannot apply_along_axis when an iteration dimension is 0")
    # The first result sets the dtype and the shape of all.
    first = stored(func1d(lines[(0,) * len(outer)], *args, **kwargs))
    results = np.empty(outer + first.shape, first.dtype)
    results[(0,) * len(outer)] = first
    for at in range(1, math.prod(outer)):
        place = place_in(outer, at)
        results[place] = func1d(lines[place], *args, **kwargs)
    own = tuple(range(first.ndim))
    return np.moveaxis(results, tuple(len(outer) + n for n in own), tuple(number + n for n in own))


@implements(np.vectorize)
def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return lambda *args, **kwargs: vectorized(pyfunc, otypes, *args, **kwargs)


def vectorized(function: Any, otypes: Any, /, *args: Any) -> Any:
    operands = tuple(stored(arg) for arg in args)
    shape = np.broadcast_shapes(*[a.shape for a in operands])
    if otypes is None:
        require(0 not in shape, ValueError, "cannot call `vectorize` on size 0 inputs")
        # An extra call, on NumPy's numbers, sets the dtype. The others get Python's.
        otypes = (_single(function(*[a[(0,) * a.ndim] for a in operands])).dtype,)
    if len(otypes) != 1 or len(operands) == 0:
        refuse("a vectorized function must take numbers and give one", "Write it as a loop.")
    views = tuple(np.broadcast_to(a, shape) for a in operands)
    out = np.empty(shape, tuple(otypes)[0])  # noqa: RUF015
    for place in np.ndindex(shape):
        out[place] = function(*[view[place].item() for view in views])
    return out


def _single(result: Any) -> Any:
    if np.ndim(result):
        refuse("a vectorized function must take numbers and give one", "Write it as a loop.")
    return stored(result)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = stored(x)
    if x.ndim == 0 or np.ndim(condlist) != x.ndim + 1:
        refuse("piecewise needs an array and a list of conditions", "Use np.where.")
    masks = tuple(stored(condition).astype(bool) for condition in condlist)
    if len(funclist) == len(masks) + 1:
        masks += (~np.any(masks, axis=0),)
    require(len(funclist) == len(masks), ValueError, "there must be a function for each condition")
    result = np.zeros_like(x)
    for at, mask in enumerate(masks):
        if not callable(funclist[at]):
            result[mask] = funclist[at]
        elif mask.any():
            result[mask] = funclist[at](x[mask], *args, **kw)
    return result
