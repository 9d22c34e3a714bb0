"""Counter-based random numbers: a pure function of a seed, a counter and a stream.

Each counter gives an independent number, so loops that draw stay parallel. The same code runs in
plain Python and is compiled, and it uses only exactly rounded arithmetic, so the bits are the same
everywhere. The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

Seeds, counters and streams are integers of 64 bits, signed or not. All arguments broadcast.
"""

import math
from typing import Any

import numpy as np

__all__ = ["integers", "normal", "uniform"]


def uniform(seed: Any, counter: Any, low: Any = 0.0, high: Any = 1.0, *, stream: Any = 0) -> Any:
    """A float64 between `low` and `high`; by default one of 2**53 numbers in [0, 1)."""
    unit = _each(_unit, np.float64, _word(seed), _word(counter), _word(stream))
    return unit * (np.float64(high) - np.float64(low)) + np.float64(low)


def normal(seed: Any, counter: Any, loc: Any = 0.0, scale: Any = 1.0, *, stream: Any = 0) -> Any:
    """A float64 from the normal distribution with this mean and standard deviation."""
    standard = _each(_standard_normal, np.float64, _word(seed), _word(counter), _word(stream))
    return standard * np.float64(scale) + np.float64(loc)


def integers(seed: Any, counter: Any, low: Any, high: Any = None, *, stream: Any = 0) -> Any:
    """An int64 in [low, high), or in [0, low) if there is no `high`."""
    if high is None:
        return integers(seed, counter, 0, low, stream=stream)
    first, stop = np.int64(_whole(low)), np.int64(_whole(high))
    if np.any(first >= stop):
        raise ValueError("low must be less than high")
    return _each(_in_range, np.int64, _word(seed), _word(counter), _word(stream), first, stop)


def _whole(number: Any) -> Any:
    if not isinstance(number, (int, float, np.generic, np.ndarray)):
        number = np.asarray(number)
    if not isinstance(number, int) and np.result_type(number).kind not in "iu":
        raise TypeError("seeds, counters, streams and bounds must be integers")
    return number


def _word(number: Any) -> Any:
    if isinstance(number, int) and number < 0:
        return np.uint64(np.int64(number))
    return np.uint64(_whole(number))


def _each(formula: Any, dtype: Any, *operands: Any) -> Any:
    """Applies a formula to each element. The front end has its own version of this."""
    with np.errstate(over="ignore"):
        return formula(*operands)


# --- The formulas. Seeds, counters and streams are uint64. ---


def _halves(word: Any) -> Any:
    return np.uint32(word), np.uint32(word >> 32)


def _philox(seed: Any, counter: Any, stream: Any) -> Any:
    """Four uint32."""
    (key0, key1), (x0, x1), (x2, x3) = _halves(seed), _halves(counter), _halves(stream)
    for _ in _ROUNDS:
        low0, high0 = _halves(np.uint64(x0) * 0xD2511F53)
        low2, high2 = _halves(np.uint64(x2) * 0xCD9E8D57)
        x0, x1, x2, x3 = high2 ^ x1 ^ key0, low2, high0 ^ x3 ^ key1, low0
        key0, key1 = key0 + 0x9E3779B9, key1 + 0xBB67AE85
    return x0, x1, x2, x3


def _fraction(low: Any, high: Any) -> Any:
    """The top 53 bits, as a number in [0, 1). Without AVX-512, vectors convert only int32."""
    return (np.float64(np.int32(high >> 1)) * 2.0**22 + np.float64(np.int32(low >> 10))) * 2.0**-53


def _unit(seed: Any, counter: Any, stream: Any) -> Any:
    x0, x1, _, _ = _philox(seed, counter, stream)
    return _fraction(x0, x1)


def _in_range(seed: Any, counter: Any, stream: Any, first: Any, stop: Any) -> Any:
    """Scales all 128 bits, which leaves a bias below 2**-64 and needs no rejection."""
    (low, high), scaled = _halves(np.uint64(stop - first)), np.uint64(0)
    for digit in _philox(seed, counter, stream):
        carry = (np.uint64(digit) * low + np.uint32(scaled)) >> 32
        scaled = np.uint64(digit) * high + (scaled >> 32) + carry
    return first + np.int64(scaled)


def _standard_normal(seed: Any, counter: Any, stream: Any) -> Any:
    """Box and Muller's method. Half a turn is enough for one number."""
    x0, x1, x2, x3 = _philox(seed, counter, stream)
    angle = (_fraction(x2, x3) - (0.5 - 2.0**-54)) * math.pi
    radius = np.sqrt(2.0 * _minus_log(1.0 - _fraction(x0, x1)))
    return radius * angle * _polynomial(_SINE, angle * angle)


def _minus_log(x: Any) -> Any:
    """For x in [2**-53, 1]. The C library's `log` differs from device to device."""
    doublings = np.float64(0.0)
    for count in (32, 16, 8, 4, 2, 1):
        is_small = np.float64(x < _ROOT_2 / (1 << count))
        x, doublings = x * (1.0 + is_small * ((1 << count) - 1)), doublings + is_small * count
    ratio = (1.0 - x) / (1.0 + x)
    return doublings * _LOG_2 + 2.0 * ratio * _polynomial(_INVERSE_TANH, ratio * ratio)


def _polynomial(coefficients: Any, x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


_ROUNDS = tuple(range(10))
"""A loop over a tuple is unrolled, so the caller's loop can be vectorised."""
_LOG_2, _ROOT_2 = 0.6931471805599453, math.sqrt(2)
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
_INVERSE_TANH = tuple(1 / (2 * n + 1) for n in range(10, -1, -1))
"""Taylor series of f(x) / x, in powers of x * x from the highest."""
