"""Fourier transforms, which NumPy itself computes."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, by_numpy, counting, refuse, require, stored


def _points(n: Any) -> int:
    require(index(n) > 0, ValueError, "invalid number of FFT data points")
    return index(n)


def _resized(shape: Any, axis: Any, length: int) -> Any:
    (number,) = axes_of(axis, len(shape))
    return (*shape[:number], length, *shape[number + 1 :])


def _transform(function: Any, a: Any, n: Any, axis: Any, norm: Any, halved: bool = False) -> Any:
    points = _points(a.shape[axis] if n is None else n)
    shape = _resized(a.shape, axis, points // 2 + 1 if halved else points)
    return by_numpy(np.result_type(a, 1j), shape, function, a, n, axis, norm)


@implements(np.fft.fft)
def fft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform(np.fft.fft, stored(a), n, axis, norm)


@implements(np.fft.ifft)
def ifft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform(np.fft.ifft, stored(a), n, axis, norm)


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _transform(np.fft.rfft, stored(a), n, axis, norm, halved=True)


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    a = stored(a)
    shape = _resized(a.shape, axis, _points(2 * (a.shape[axis] - 1) if n is None else n))
    return by_numpy(np.result_type(a.real, 1.0), shape, np.fft.irfft, a, n, axis, norm)


def _over_axes(function: Any, a: Any, s: Any, axes: Any, norm: Any, real_side: Any = None) -> Any:
    """`real_side` says whether the "input" or the "output" is real, and so is twice as long."""
    a = stored(a)
    numbers = tuple(range(-(a.ndim if s is None else len(s)), 0)) if axes is None else tuple(axes)
    require(s is None or len(s) == len(numbers), ValueError, "shape and axes differ in length")
    shape = a.shape
    for at, axis in enumerate(numbers):
        length, is_last = a.shape[axis], at == len(numbers) - 1
        if s is not None:
            length = length if s[at] == -1 else s[at]
        elif is_last and real_side == "output":
            length = 2 * (length - 1)
        points = _points(length)
        shape = _resized(
            shape, axis, points // 2 + 1 if is_last and real_side == "input" else points
        )
    if len(numbers) == 0:
        refuse("a transform needs an axis", "Leave out the call.")
    dtype = np.result_type(a.real, 1.0) if real_side == "output" else np.result_type(a, 1j)
    return by_numpy(dtype, shape, function, a, s, axes, norm)


def _register(name: str, real_side: str | None) -> None:
    plane, any_rank = getattr(np.fft, name + "2"), getattr(np.fft, name + "n")

    @implements(plane)
    def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return _over_axes(plane, a, s, axes, norm, real_side)

    @implements(any_rank)
    def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
        return _over_axes(any_rank, a, s, axes, norm, real_side)


for _pair in (("fft", None), ("ifft", None), ("rfft", "input"), ("irfft", "output")):
    _register(*_pair)


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x = stored(x)
    numbers = axes_of(axes, x.ndim)
    return np.roll(x, tuple(sign * (x.shape[axis] // 2) for axis in numbers), numbers)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    require(isinstance(n, (int, np.integer)), ValueError, "n should be an integer")
    return counting(0, index(n) // 2 + 1, 1) * (1.0 / (n * d))


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    require(isinstance(n, (int, np.integer)), ValueError, "n should be an integer")
    spacing, count = 1.0 / (n * d), index(n)
    require(count >= 0, ValueError, "negative dimensions are not allowed")
    return ((counting(0, count, 1) + count // 2) % count - count // 2) * spacing
