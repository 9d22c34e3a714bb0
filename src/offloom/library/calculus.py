"""Derivatives, integrals, convolutions and polynomials of sampled data."""

from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, by_numpy, is_exact, known, refuse, require, stored
from offloom.library.shapes import along, lying_along, mapped


def _signals(a: Any, v: Any, mode: Any) -> Any:
    if mode not in ("full", "same", "valid"):
        refuse("this mode is not supported", "Use 'full', 'same' or 'valid'.")
    require(a.ndim == 1 and v.ndim == 1, ValueError, "the arrays must have one dimension")
    require(len(a) > 0 and len(v) > 0, ValueError, "the arrays cannot be empty")
    dtype = np.result_type(a, v)
    return stored(a.astype(dtype, copy=False)), stored(v.astype(dtype, copy=False))


def _window(a: Any, v: Any, mode: Any) -> Any:
    """Where the result starts in the full convolution, and its length."""
    long, short = max(len(a), len(v)), min(len(a), len(v))
    if mode == "same":
        return (short - 1) // 2, long
    return (0, long + short - 1) if mode == "full" else (short - 1, long - short + 1)


def _convolution(a: Any, v: Any, start: int, length: int) -> Any:
    swapped = len(v) > len(a)
    signal, taps = (v if swapped else a).copy(), (a if swapped else v)[::-1].copy()
    result, reach = np.empty(length, a.dtype), len(taps) - 1

    def product(samples: Any, factors: Any) -> Any:
        total = result.dtype.type(0)
        for at in range(min(len(samples), len(factors))):
            total += samples[at] * factors[at]
        return total

    # The ends go apart, so that the bulk has an inner loop of one length.
    early, whole = reach - start, len(signal) - reach
    head, bulk, tail = result[:early], result[early : early + whole], result[early + whole :]
    for at in range(len(head)):
        head[at] = product(signal, taps[early - at :])
    for at in range(whole):
        total = result.dtype.type(0)
        for tap in range(len(taps)):
            total += signal[at + tap] * taps[tap]
        bulk[at] = total
    for at in range(len(tail)):
        tail[at] = product(signal[whole + at :], taps)
    return result


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = _signals(np.atleast_1d(a), np.atleast_1d(v), mode)
    start, length = _window(a, v, mode)
    if is_exact():
        return by_numpy(a.dtype, (length,), np.convolve, a, v, mode)
    return _convolution(a, v, start, length)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _signals(stored(a), stored(v), mode)
    start, length = _window(a, v, mode)
    if is_exact():
        return by_numpy(a.dtype, (length,), np.correlate, a, v, mode)
    if mode == "same" and len(v) > len(a):
        start = len(a) // 2
    return _convolution(a, stored(v[::-1].conj()), start, length)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, order = stored(f), known(edge_order)
    if order != 1 and order != 2:
        refuse("edge_order must be 1 or 2", "Use one of these.")
    axes = axes_of(axis, f.ndim)
    given = varargs if len(varargs) else (1.0,)
    spacings = given * len(axes) if len(given) == 1 and np.ndim(given[0]) == 0 else given
    require(len(spacings) == len(axes), TypeError, "invalid number of arguments")
    f = stored(f.astype(np.float64)) if f.dtype.kind in "iu" else f
    slopes = tuple(_slope(f, axes[at], spacings[at], order) for at in range(len(axes)))
    return slopes[0] if len(axes) == 1 else slopes


def _slope(f: Any, axis: int, step: Any, order: int) -> Any:
    require(f.shape[axis] > order, ValueError, "the array is too small for a gradient")
    if np.ndim(step):
        return by_numpy(f.dtype, f.shape, np.gradient, f, step, axis=axis, edge_order=order)
    result = np.empty_like(f)
    y, out = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
    out[1:-1] = (y[2:] - y[:-2]) / (2.0 * step)
    if order == 1:
        out[0] = (y[1] - y[0]) / step
        out[-1] = (y[-1] - y[-2]) / step
    else:
        out[0] = -1.5 / step * y[0] + 2.0 / step * y[1] + -0.5 / step * y[2]
        out[-1] = 0.5 / step * y[-3] + -2.0 / step * y[-2] + 1.5 / step * y[-1]
    return result


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = stored(y)
    axes = axes_of(known(axis), y.ndim)
    if x is not None:
        dx = lying_along(np.diff(x), axes[0], y.ndim) if np.ndim(x) == 1 else np.diff(x, axis=axis)
    return (dx * (along(y, axes, slice(1, None)) + along(y, axes, slice(-1))) / 2.0).sum(axis)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = stored(p), stored(x)
    if coefficients.ndim != 1:
        refuse("polyval needs a 1-D array of coefficients", "Evaluate one polynomial at a time.")
    dtype = np.result_type(coefficients, points)

    def horner(point: Any) -> Any:
        if len(coefficients) == 0:
            return dtype.type(0)
        total = point.dtype.type(0) * point + coefficients[0]
        for at in range(1, len(coefficients)):
            total = total * point + coefficients[at]
        return total

    return mapped(horner, points, dtype)
