"""Sorting, and searching what is sorted."""

import builtins
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import by_numpy, refuse, require, stored
from offloom.library.shapes import mapped


def sort_array(a: Any, axis: Any = -1, kind: Any = None) -> None:
    a[...] = np.sort(a, index(axis), kind)


def _python_order(keys: list[Any], reverse: bool) -> Any:
    """Run by Python, since only its own algorithm leaves NaNs where it does."""
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.int64)


@implements(builtins.sorted)
def sorted_(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    order = by_numpy(np.int64, (len(items),), _python_order, keys, reverse)
    return [items[at] for at in order]


def sort_list(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    for at, item in enumerate(sorted_(items, key=key, reverse=reverse)):
        items[at] = item


def real(data: Any) -> Any:
    array = stored(data)
    if array.dtype.kind == "c":
        refuse("this function is not supported for complex numbers", "Pass the parts one by one.")
    return array


def precedes(a: Any, b: Any) -> Any:
    """In sorted order, where NaN is last."""
    return (a < b) | ((b != b) & (a == a))


def insertion_point(line: Any, value: Any, after_equals: bool) -> int:
    dtype = np.result_type(line, value)
    wanted, low, high = value.astype(dtype), 0, len(line)
    while low < high:
        middle = (low + high) >> 1
        item = line[middle].astype(dtype)
        is_later = not precedes(wanted, item) if after_equals else precedes(item, wanted)
        low, high = middle + 1 if is_later else low, high if is_later else middle
    return low


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    require(side in ("left", "right"), ValueError, "side must be 'left' or 'right'")
    line = real(a)
    require(line.ndim == 1, ValueError, "the sorted array must have one dimension")
    return mapped(lambda value: insertion_point(line, value, side == "right"), real(v), np.int64)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    values, edges = real(x), real(bins)
    require(edges.ndim == 1, ValueError, "bins must have one dimension")
    levels, change = edges.astype(np.float64), 1
    while change < len(levels) and levels[change] == levels[0]:
        change += 1
    rising = change >= len(levels) or levels[0] < levels[change]
    turns = np.any(levels[:-1] > levels[1:]) if rising else np.any(levels[:-1] < levels[1:])
    require(not turns, ValueError, "bins must be monotonically increasing or decreasing")
    line = np.where(rising, edges, edges[::-1])

    def bin_of(value: Any) -> int:
        found = insertion_point(line, value, not right)
        return found if rising else len(line) - found

    return mapped(bin_of, values, np.int64)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, levels = real(xp).astype(np.float64, copy=False), real(fp).astype(np.float64, copy=False)
    require(knots.ndim == 1 and levels.ndim == 1, ValueError, "xp and fp must have one dimension")
    require(len(knots) == len(levels), ValueError, "fp and xp are not of the same length")
    require(len(knots) > 0, ValueError, "array of sample points is empty")
    below = levels[0] if left is None else np.float64(float(left))
    above = levels[-1] if right is None else np.float64(float(right))
    density = (len(knots) - 1) / (knots[-1] - knots[0])

    def level_at(point: Any) -> Any:
        if point > knots[-1]:
            return above
        if point < knots[0]:
            return below
        if point != point:
            return point if len(knots) > 1 else levels[0]
        # Most tables are evenly spaced.
        at = max(min(int(((point - knots[0]) * density).astype(np.int64)), len(knots) - 1), 0)
        if not knots[at] <= point < knots[min(at + 1, len(knots) - 1)]:
            at = max(insertion_point(knots, point, True) - 1, 0)
        if at == len(knots) - 1 or knots[at] == point:
            return levels[at]
        return _on_line(point, knots[at], levels[at], knots[at + 1], levels[at + 1])

    return mapped(level_at, real(x).astype(np.float64, copy=False), np.float64)


def _on_line(x: Any, x0: Any, y0: Any, x1: Any, y1: Any) -> Any:
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y == y:
        return y
    # With an infinite end, the way from the other end may still give a number.
    y = slope * (x - x1) + y1
    return y0 if y != y and y0 == y1 else y
