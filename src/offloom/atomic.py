"""Updates of one element that no other iteration of a `prange` can come between.

Each converts its values as storing them would, and returns the element as it was.
"""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = ["add", "compare_exchange", "exchange", "max", "min"]


def _prepared(array: Any, index: Any, *values: Any) -> tuple[Any, ...]:
    old = array[index]
    if not isinstance(old, np.generic) or old.dtype.kind == "c":
        raise TypeError("an atomic operation takes one element of an array of real numbers")
    converted = np.empty(len(values), old.dtype)
    for at, value in enumerate(values):
        converted[at] = value
    array[index] = old
    return old, *converted


def _update(ufunc: np.ufunc, array: Any, index: Any, value: Any) -> Any:
    old, term = _prepared(array, index, value)
    array[index] = ufunc(old, term)
    return old


def add(array: Any, index: Any, value: Any) -> Any:
    return _update(np.add, array, index, value)


def min(array: Any, index: Any, value: Any) -> Any:
    return _update(np.minimum, array, index, value)


def max(array: Any, index: Any, value: Any) -> Any:
    return _update(np.maximum, array, index, value)


def exchange(array: Any, index: Any, value: Any) -> Any:
    old, array[index] = _prepared(array, index, value)
    return old


def compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Stores the value only if the element equals `expected`."""
    old, wanted, new = _prepared(array, index, expected, value)
    if old == wanted:
        array[index] = new
    return old
