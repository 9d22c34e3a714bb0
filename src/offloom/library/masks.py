"""Indexing with a mask of the array's own shape, which needs no list of indices."""

from typing import Any

import numpy as np

from offloom.library.intrinsics import on_device, require


def gather(a: Any, mask: Any) -> Any:
    # One place to spare lets every element be stored, so that there is no branch to mispredict.
    count = int(np.count_nonzero(mask))
    out = np.empty(count + 1, a.dtype)
    _gather(a, mask, out, 0)
    return out[:count]


def _gather(a: Any, mask: Any, out: Any, count: int) -> int:
    for at in range(len(a)):
        if a.ndim > 1:
            count = _gather(a[at], mask[at], out, count)
        elif not on_device():
            out[count] = a[at]
            count += int(mask[at])
        elif mask[at]:  # There each place must be written once, since the order is free.
            out[count] = a[at]
            count += 1
    return count


def scatter(a: Any, mask: Any, values: Any) -> None:
    """`values` has one dimension, and shares no memory with `a`; nor does `mask`."""
    count = int(np.count_nonzero(mask))
    message = "cannot assign {} values to the {} places where the mask is true"
    require((len(values) == count) | (len(values) == 1), ValueError, message, len(values), count)
    _scatter(a, mask, values, 0, int(len(values) > 1))


def _scatter(a: Any, mask: Any, values: Any, taken: int, step: int) -> int:
    for at in range(len(a)):
        if a.ndim > 1:
            taken = _scatter(a[at], mask[at], values, taken, step)
        elif mask[at]:
            a[at] = values[taken]
            taken += step
    return taken
