"""Counting values by bin."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import by_numpy, delegate, known, likely, refuse, require, stored
from offloom.library.ordering import insertion_point, real
from offloom.library.shapes import flat


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    given = stored(x)
    if given.dtype.kind not in "biu":
        refuse("bincount needs integers", "Convert them with astype(int).")
    require(given.ndim == 1, ValueError, "bincount needs one dimension")
    require(index(minlength) >= 0, ValueError, "'minlength' must not be negative")
    require(given.astype(np.int64).min(initial=0) >= 0, ValueError, "an element is negative")
    length = max(int(given.astype(np.int64).max(initial=-1)) + 1, index(minlength))
    if weights is not None and not likely(len(given) > 0):
        require(real(weights).shape == (0,), ValueError, "the weights and list differ in length")
        return np.zeros(length, np.int64)
    amounts = np.broadcast_to(1, given.shape) if weights is None else real(weights)
    require(amounts.shape == given.shape, ValueError, "the weights and list differ in length")
    totals = np.zeros(length, np.int64 if weights is None else np.float64)
    for at in range(len(given)):
        totals[int(given[at])] += amounts[at]
    return totals


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(bins, str):
        return delegate(np.histogram, a, bins, range, density, weights)
    given = real(a)
    values = flat(given.astype(np.uint8) if given.dtype.kind == "b" else given)
    if weights is not None:
        weights = real(weights)
        require(weights.shape == given.shape, ValueError, "weights must have the shape of a")
        weights = flat(weights)
    if np.ndim(bins) == 0:
        edges = _equal_edges(values, index(bins), range)
        counts = _in_equal_bins(values, edges, range, weights)
    else:
        edges = real(bins)
        require(edges.ndim == 1, ValueError, "`bins` must be 1d, when an array")
        ordered = np.all(edges[:-1] <= edges[1:])
        require(ordered, ValueError, "`bins` must increase monotonically, when an array")
        counts = _between_edges(values, edges, weights)
    if density is not None and known(density):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges


def _equal_edges(values: Any, count: int, limits: Any) -> Any:
    require(count > 0, ValueError, "`bins` must be positive, when an integer")
    if limits is not None:
        first, last = limits
        return _spanning(first, last, count, values)
    if len(values) == 0:
        return _spanning(0, 1, count, values)
    return _spanning(values.min(), values.max(), count, values)


def _spanning(first: Any, last: Any, count: int, values: Any) -> Any:
    valid = np.isfinite(first) and np.isfinite(last) and first <= last
    require(valid, ValueError, "the range must be finite, and in increasing order")
    dtype = np.result_type(first, last, values, 0.0)
    if first == last:
        edges = np.linspace(first - 0.5, last + 0.5, count + 1, dtype=dtype)
    else:
        edges = np.linspace(first, last, count + 1, dtype=dtype)
    require(np.all(edges[:-1] < edges[1:]), ValueError, "too many bins for the range")
    return edges


def _in_equal_bins(values: Any, edges: Any, limits: Any, weights: Any) -> Any:
    if weights is not None and weights.dtype.kind == "b":
        refuse("the weights of a histogram cannot be booleans", "Convert them with astype(int).")
    count, first, last = len(edges) - 1, edges[0], edges[-1]
    width = np.float64(last) - first
    floats, scale = np.finfo(edges.dtype), count / width
    doubt = 16 * floats.eps * max(abs(first), abs(last)) + np.float64(floats.tiny) * count
    clearly_inside = 0.5 - doubt * scale
    whole = weights is None or weights.dtype.kind in "iu"
    totals = np.zeros(count, np.int64 if whole else np.float64)
    for at in range(len(values)):
        value = values[at].astype(edges.dtype)
        if first <= value <= last and _within(values[at], limits):
            scaled = (np.float64(value) - first) * scale
            moved = int(scaled.astype(np.int64))
            if not abs(scaled - moved - 0.5) < clearly_inside:
                # Rounding may put the estimate one bin out, so the edges have the last word.
                estimate = ((np.float64(value) - first) / width * count).astype(np.int64)
                near = max(min(int(estimate), count - 1), 0)
                moved = near - int(value < edges[near]) + int(value >= edges[near + 1])
            place = max(min(moved, count - 1), 0)
            totals[place] += 1 if weights is None else weights[at].astype(totals.dtype)
    return totals if weights is None else totals.astype(weights.dtype)


def _within(value: Any, limits: Any) -> Any:
    """A large integer may lie outside the limits and yet round to an edge."""
    if limits is None or value.dtype.kind == "f":
        return True
    return limits[0] == limits[1] or limits[0] <= value <= limits[1]


def _weighed_by_numpy(values: Any, edges: Any, weights: Any) -> Any:
    """Run by Python. NumPy subtracts running totals, so each weight affects the later bins."""
    return np.histogram(values, edges, weights=weights)[0]


def _between_edges(values: Any, edges: Any, weights: Any) -> Any:
    count = max(len(edges) - 1, 0)
    if weights is not None:
        return by_numpy(weights.dtype, (count,), _weighed_by_numpy, values, edges, weights)
    totals, dtype = np.zeros(count, np.int64), np.result_type(values, edges)
    for at in range(len(values) if count else 0):
        value = values[at].astype(dtype)
        place = insertion_point(edges, value, True) - 1 - int(value == edges[-1])
        if 0 <= place < count:
            totals[place] += 1
    return totals
