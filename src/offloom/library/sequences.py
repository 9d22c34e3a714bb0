"""Python's functions of iterables, and operations on lists and tuples."""

import builtins
import math
import operator
import sys
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import is_exact, require

_COMPENSATES = sys.version_info >= (3, 12)


@implements(builtins.sum)
def sum_(items: Any, /, start: Any = 0) -> Any:
    if not (_COMPENSATES and is_exact()):
        for item in items:
            start = start + item
        return start
    # From Python 3.12 on, a run of Python floats is summed by Neumaier's method.
    error, plain = 0.0, type(start) is not int and type(start) is not float
    for item in items:
        if not plain and type(start) is float and type(item) is float:
            total = start + item
            error += (start - total) + item if abs(start) >= abs(item) else (item - total) + start
            start = total
        else:
            if not plain and type(item) is not float and not isinstance(item, int):
                start, error, plain = _corrected(start, error), 0.0, True
            start = start + item
    return _corrected(start, error)


def _corrected(total: Any, error: float) -> Any:
    return total + error if type(total) is float and error and math.isfinite(error) else total


@implements(builtins.any)
def any_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@implements(builtins.all)
def all_(items: Any, /) -> bool:
    return not any_(not item for item in items)


def extreme(items: Any, beats: Any, key: Any, default: Any) -> Any:
    """`min` and `max`. `default` is a tuple of one item or none."""
    best = score = None
    for item in items:
        own = item if key is None else key(item)
        if score is None or beats(own, score):
            best, score = item, own
    if best is None:
        require(len(default) > 0, ValueError, "min() or max() of an empty sequence")
        return default[0]
    return best


def collected(items: Any) -> Any:
    result = []
    for item in items:
        result.append(item)
    return result


def take(items: Any, start: int, step: int, length: int) -> Any:
    return [items[start + step * at] for at in range(length)]


def repeated(items: Any, times: int) -> Any:
    if isinstance(items, list) and len(items) == 1:
        return [items[0] for _ in range(times)]
    return [items[at % len(items)] for at in range(len(items) * operator.index(times))]


def joined(first: Any, second: Any) -> Any:
    size = len(first)
    return [first[at] if at < size else second[at - size] for at in range(size + len(second))]


def extend(items: Any, more: Any) -> None:
    for item in list(more):
        items.append(item)


def compare(relation: Any, first: Any, second: Any) -> Any:
    for mine, other in zip(first, second):  # noqa: B905
        if mine != other:
            result = relation(mine, other)
            return bool(result) if relation is operator.eq or relation is operator.ne else result
    return relation(len(first), len(second))


def contains(items: Any, wanted: Any) -> bool:
    if isinstance(items, range) and isinstance(wanted, int):
        offset = wanted - items.start
        return offset % items.step == 0 and 0 <= offset // items.step < len(items)
    if isinstance(items, np.ndarray):
        return bool((items == wanted).any())
    return any_(item == wanted for item in items)


def index(items: Any, wanted: Any) -> int:
    for at, item in enumerate(items):
        if item == wanted:
            return at
    raise ValueError("the item is not in the sequence")


def count(items: Any, wanted: Any) -> Any:
    return sum_(1 for item in items if item == wanted)
