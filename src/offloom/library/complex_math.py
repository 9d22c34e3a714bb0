"""Complex functions, from float64 real and imaginary parts to the same.

Infinities, NaN and signed zeros follow Annex G of the C standard, as NumPy's do.
"""

from typing import Any

import numpy as np

_LARGEST_EXPONENT = 709.0
_HUGE, _TINY = 1e300, 1e-300


def _scaled(size: Any, again: Any, angle: Any) -> Any:
    """size * again * (cos, sin), where the product of the first two alone might overflow."""
    cosine, sine = np.cos(angle) * size * again, np.sin(angle) * size * again
    return cosine, angle if angle == 0 else sine


def exp(x: Any, y: Any) -> Any:
    excess = np.float64(_LARGEST_EXPONENT if x > _LARGEST_EXPONENT else 0.0)
    real, imaginary = _scaled(
        np.exp(x - excess), np.float64(np.exp(_LARGEST_EXPONENT) if excess else 1.0), y
    )
    if np.isinf(x) & ~np.isfinite(y):
        return (x, y - y) if x > 0 else (np.float64(0.0), np.copysign(0.0, y))
    return real, imaginary


def sqrt(x: Any, y: Any) -> Any:
    if np.isinf(y):
        return abs(y), y
    largest = np.maximum(abs(x), abs(y))
    scale = 0.5 if largest > _HUGE else 2.0**100 if largest < _TINY else 1.0
    a, b = abs(x) * scale * scale, abs(y) * scale * scale
    large = np.sqrt((a + np.hypot(a, b)) * 0.5) / scale
    small = large if large == 0 else abs(y) / (2.0 * large)
    return (small, np.copysign(large, y)) if x < 0 else (large, np.copysign(small, y))


def log(x: Any, y: Any) -> Any:
    large, small = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    if 0.5 < large < 2.0:
        size = 0.5 * np.log1p((large - 1.0) * (large + 1.0) + small * small)
    elif large > _HUGE:
        size = np.log(np.hypot(x * 0.5, y * 0.5)) + np.log(2.0)
    else:
        size = np.log(np.hypot(x, y))
    return size, np.arctan2(y, x)


def log10(x: Any, y: Any) -> Any:
    size, angle = log(x, y)
    return size * np.log10(np.e), angle * np.log10(np.e)


def log2(x: Any, y: Any) -> Any:
    size, angle = log(x, y)
    return size * np.log2(np.e), angle * np.log2(np.e)


def sinh(x: Any, y: Any) -> Any:
    real = x if (x == 0) & ~np.isfinite(y) else np.sinh(x) * np.cos(y)
    return real, y if y == 0 else np.cosh(x) * np.sin(y)


def cosh(x: Any, y: Any) -> Any:
    on_axis = ((x == 0) | (y == 0)) & ~(np.isfinite(np.sinh(x)) & np.isfinite(y))
    imaginary = np.copysign(0.0, x) * np.copysign(1.0, y) if on_axis else np.sinh(x) * np.sin(y)
    return np.cosh(x) * np.cos(y), imaginary


def tanh(x: Any, y: Any) -> Any:
    sine, cosine = np.sin(y), np.cos(y)
    if abs(x) > 22.0:
        return np.copysign(1.0, x), 4.0 * sine * cosine * np.exp(-2.0 * abs(x))
    scale = np.sinh(x) ** 2 + cosine * cosine
    return np.sinh(x) * np.cosh(x) / scale, y if y == 0 else sine * cosine / scale


def sin(x: Any, y: Any) -> Any:
    real, imaginary = sinh(-y, x)
    return imaginary, -real


def cos(x: Any, y: Any) -> Any:
    return cosh(-y, x)


def tan(x: Any, y: Any) -> Any:
    real, imaginary = tanh(-y, x)
    return imaginary, -real


def sign(x: Any, y: Any) -> Any:
    size = np.hypot(x, y)
    if np.isinf(x) & np.isinf(y):
        return x - x, y - y
    if np.isinf(size):
        zero = np.float64(0.0)
        return (np.sign(x), zero) if np.isinf(x) else (zero, np.sign(y))
    return (size, size) if size == 0 else (x / size, y / size)


def reciprocal(x: Any, y: Any) -> Any:
    """It differs from 1 / z in the signs of zeros, and from `power` at infinities."""
    if abs(y) <= abs(x):
        ratio = y / x
        size = x + y * ratio
        return 1.0 / size, -ratio / size
    ratio = x / y
    size = x * ratio + y
    return ratio / size, -1.0 / size


def power(x: Any, y: Any, u: Any, v: Any) -> Any:
    """Small whole exponents go by repeated squaring, as in NumPy."""
    base, one = np.complex128(complex(x, y)), np.complex128(1.0)
    if (u == 0) & (v == 0):
        result = one
    elif (x == 0) & (y == 0):
        result = np.complex128(0.0 if u > 0 else complex(np.nan, np.nan))
    elif (v == 0) & (abs(u) < 100) & (np.floor(u) == u):
        result, remaining = base, int(abs(u))
        if (u == 2) | (u == 3):
            result = base * base if u == 2 else base * (base * base)
        elif u != 1:
            result = one
            while remaining:
                result = result * base if remaining & 1 else result
                base, remaining = base * base, remaining >> 1
        result = one / result if u < 0 else result
    else:
        size, angle = log(x, y)
        return exp(u * size - v * angle, u * angle + v * size)
    return result.real, result.imag


FORMULAS: dict[str, Any] = {
    f.__name__: f
    for f in (exp, sqrt, log, log10, log2, sinh, cosh, tanh, sin, cos, tan, sign, reciprocal, power)
}
