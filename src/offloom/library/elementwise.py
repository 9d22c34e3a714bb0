"""Elementwise functions that are made of others."""

import numbers
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import known, refuse, require, stored


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if not isinstance(a, np.ndarray):
        a = stored(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    if a.dtype.kind in "iu":
        # NumPy ignores a Python int that lies beyond the dtype's values.
        limits = np.iinfo(a.dtype)
        low = _clamped(low, limits.min, True) if type(low) is int else low
        high = _clamped(high, limits.max, False) if type(high) is int else high
    if low is None:
        return np.positive(a) if high is None else np.minimum(a, high)
    if high is None:
        return np.maximum(a, low)
    a = a.astype(np.result_type(a, low, high))
    # Between zeros of opposite signs, NumPy prefers a bound only if the bounds are arrays.
    if np.ndim(low) or np.ndim(high):
        return np.minimum(np.maximum(a, low), high)
    return np.minimum(high, np.maximum(low, a))


def _clamped(bound: int, limit: int, from_below: bool) -> int:
    return limit if (bound < limit if from_below else bound > limit) else bound


@implements(np.round, np.around)
def round_(a: Any, decimals: Any = 0) -> Any:
    if not isinstance(a, np.ndarray):
        a = stored(a)
    digits = known(decimals)
    if a.dtype.kind in "iu" and digits >= 0:
        return np.positive(a)
    if a.dtype.kind == "b" or (a.dtype.kind == "c" and digits):
        refuse("round is not supported for this dtype", "Round the real numbers.")
    # NumPy multiplies up from here, and beyond 1e22 each step rounds.
    scale = 10.0 ** min(abs(digits), 22)
    for _ in range(22, min(abs(digits), 309)):
        scale *= 10.0
    if digits >= 0:
        return np.rint(a * scale) / scale if digits else np.rint(a)
    return (np.rint(a / scale) * scale).astype(a.dtype)


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = stored(z)
    radians = np.arctan2(z.imag, z.real)
    return radians * (180 / np.pi) if known(deg) else radians


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    x, y = _kept(a), _kept(b)
    y = y if np.iscomplexobj(y) else y * 1.0
    close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | np.equal(x, y)
    return close | np.isnan(x) & np.isnan(y) if known(equal_nan) else close


def _kept(a: Any) -> Any:
    return a if isinstance(a, (int, float, complex)) else stored(a)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    return isinstance(element, (numbers.Number, np.generic, str, bytes))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = tuple(stored(condition) for condition in condlist)
    choices = tuple(_kept(choice) for choice in (*choicelist, default))
    valid = 0 < len(conditions) == len(choices) - 1
    require(valid, ValueError, "select needs as many choices as conditions, and at least one")
    dtype = np.result_type(*choices)
    for condition in conditions:
        require(condition.dtype.kind == "b", TypeError, "the conditions must be boolean")
    for choice in choices[:-1]:
        castable = np.can_cast(stored(choice).dtype, dtype, "same_kind")
        require(castable, TypeError, "a choice cannot be cast according to the rule 'same_kind'")
    chosen = _first_true(conditions, tuple(stored(choice) for choice in choices), dtype)
    return np.asarray(chosen, order="C")


def _first_true(conditions: Any, choices: Any, dtype: Any) -> Any:
    if len(conditions) == 0:
        return choices[0].astype(dtype)
    return np.where(
        conditions[0], choices[0].astype(dtype), _first_true(conditions[1:], choices[1:], dtype)
    )


@implements(np.sinc)
def sinc(x: Any) -> Any:
    x = stored(x)
    y = np.pi * np.where(x == 0, 1.0e-20, x)
    return np.sin(y) / y


@implements(np.modf)
def modf(x: Any, /) -> Any:
    x = stored(x)
    x = x.astype(np.copysign(x, x).dtype, copy=False)
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    x = stored(x)
    return np.isinf(x) & ~np.signbit(x)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    x = stored(x)
    return np.isinf(x) & np.signbit(x)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return np.imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return stored(x).imag != 0


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not np.iscomplexobj(x)


@implements(np.divmod)
def divmod_(a: Any, b: Any, /) -> Any:
    return np.floor_divide(a, b), np.remainder(a, b)


# --- The elements of ufuncs. Operands are NumPy numbers of one type, which the result has too. ---


def logaddexp(x: Any, y: Any) -> Any:
    if x == y:
        return x + 0.6931471805599453
    return np.maximum(x, y) + np.log1p(np.exp(-abs(x - y)))


def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else np.maximum(np.sign(x), 0)


def gcd(a: Any, b: Any) -> Any:
    x, y = np.uint64(a), np.uint64(b)
    x, y = -x if a < 0 else x, -y if b < 0 else y
    while x:
        x, y = y % x, x
    return y.astype(a.dtype)


def lcm(a: Any, b: Any) -> Any:
    return abs(a) // gcd(a, b) * abs(b)


FORMULAS: dict[str, Any] = {f.__name__: f for f in (logaddexp, heaviside, gcd, lcm)}
