"""Fourier transforms, which NumPy itself computes."""

from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import axes_of, by_numpy, counting, require, stored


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


@implements(np.fft.fft2)
def fft2(a: Any, *, axes: Any = (-2, -1), norm: Any = None) -> Any:
    a = stored(a)
    return by_numpy(np.result_type(a, 1j), a.shape, np.fft.fft2, a, None, axes, norm)


@implements(np.fft.ifft2)
def ifft2(a: Any, *, axes: Any = (-2, -1), norm: Any = None) -> Any:
    a = stored(a)
    return by_numpy(np.result_type(a, 1j), a.shape, np.fft.ifft2, a, None, axes, norm)


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    require(isinstance(n, (int, np.integer)), ValueError, "n should be an integer")
    spacing, count = 1.0 / (n * d), index(n)
    require(count >= 0, ValueError, "negative dimensions are not allowed")
    return ((counting(0, count, 1) + count // 2) % count - count // 2) * spacing
