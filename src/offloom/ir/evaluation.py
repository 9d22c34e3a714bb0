"""The operators of `operations.py` as functions on Python numbers.

This is the reference that generated code is compared with, so it shares nothing with the
emitter: wherever an operator is defined as NumPy's, NumPy computes it.
"""

from __future__ import annotations

import ctypes
import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from offloom.ir.operations import COMPARISONS, MATH_FUNCTIONS, OVERFLOW_TESTS
from offloom.ir.types import BOOL, F32, INDEX, WIDE, ScalarType

Operator: TypeAlias = Callable[..., Any]

RING_OPERATORS: dict[str, Operator] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")
}
"""On unbounded integers. Wrapping their operands first or their result last gives the same."""

_NUMPY_NAMES = {
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2")},
    **{name: f"arc{name[1:]}" for name in ("asinh", "acosh", "atanh")},
    "pow": "power",
    "div": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
}


def to_float32(value: float) -> float:
    return ctypes.c_float(value).value


def dtype_of(type_: ScalarType) -> np.dtype[Any]:
    return np.dtype("int64" if type_ is INDEX else type_.label)


@functools.cache
def operator_for(name: str, operand: ScalarType, result: ScalarType) -> Operator:
    """`operand` is the type of the last operand. `threads` has no meaning outside a run."""
    if name in COMPARISONS:
        comparison: Operator = getattr(operator, name)
        return comparison
    if name in OVERFLOW_TESTS:
        return _overflow_test(name.removesuffix("_fits"))
    match name:
        case "select":
            return lambda condition, then, otherwise: then if condition else otherwise
        case "min":
            return lambda a, b: a if a < b or a != a else b
        case "max":
            return lambda a, b: a if a > b or a != a else b
        case "signbit":
            return lambda a: math.copysign(1.0, a) < 0
        case "cast":
            return _cast(operand, result)
        case "not":
            return operator.not_ if result is BOOL else lambda a: result.wrap(~a)
        case "and" | "or" | "xor":
            bitwise: Operator = getattr(operator, f"__{name}__")
            return bitwise
    return _on_floats(name, result) if result.is_float else _on_integers(name, result)


# --- Integers ---


def _on_integers(name: str, type_: ScalarType) -> Operator:
    bits, lowest, mask = type_.bits, type_.lowest, 2**type_.bits - 1
    exact: dict[str, Operator] = {
        **RING_OPERATORS,
        "abs": abs,
        "divide": lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1) if b else 0,
        "quotient": lambda a, b: a // b,
        "remainder": lambda a, b: a % b,
        "floordiv": lambda a, b: a // b if b else 0,
        "mod": lambda a, b: a % b if b else 0,
        "fmod": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1) if b else 0,
        "pow": lambda a, b: pow(a, max(b, 0), mask + 1),
        "shl": lambda a, b: a << b if 0 <= b < bits else 0,
        "shr": lambda a, b: a >> (b if 0 <= b < bits else bits),
    }
    compute = exact[name]
    return lambda *operands: ((compute(*operands) - lowest) & mask) + lowest


def _overflow_test(name: str) -> Operator:
    # Beyond 64, only the parity of an exponent or a count can matter.
    exact: dict[str, Operator] = {
        **RING_OPERATORS,
        "pow": lambda a, b: a ** min(max(b, 0), 64 + b % 2),
        "shl": lambda a, b: a << min(b, 64) if b >= 0 else 0,
    }
    compute = exact[name]
    return lambda a, b: INDEX.lowest <= compute(a, b) <= INDEX.highest


def _cast(source: ScalarType, target: ScalarType) -> Operator:
    if target is BOOL:
        return bool
    if target.is_integer and not source.is_float:
        return target.wrap
    if target.is_float and not (source.is_integer and target is F32):
        return to_float32 if target is F32 else float
    if source is WIDE:
        return lambda a: _rounded(Fraction(a), target)

    def cast(value: Any) -> Any:
        if target.is_integer and target.lowest <= value <= target.highest:
            return int(value)
        with np.errstate(all="ignore"):
            converted = np.array(value, dtype_of(source))
            return converted.astype(dtype_of(INDEX if target is WIDE else target)).item()

    return cast


# --- Floats ---


def _on_floats(name: str, type_: ScalarType) -> Operator:
    match name:
        case "fma":
            return lambda a, b, c: _fused_multiply_add(a, b, c, type_)
        case "abs":
            return abs
        case "add" | "sub" | "mul" | "neg" | "accumulate":
            # A plain sum loses accuracy only on more terms than anybody interprets.
            double = RING_OPERATORS.get(name, operator.add)
        case "div":
            double = _without_errors(operator.truediv, _numpy(name, float))
        case "floordiv" | "mod" | "fmod" | "nextafter" | "floor" | "ceil" | "trunc" | "rint":
            return _numpy(name, dtype_of(type_).type)
        case "erf" | "erfc":
            double = getattr(math, name)
        case "lgamma":
            double = _without_errors(math.lgamma, lambda _: math.inf)
        case "tgamma":
            double = _without_errors(math.gamma, _gamma_at_the_edges)
        case _:
            assert name == "pow" or name in MATH_FUNCTIONS, name
            double = _without_errors(getattr(math, name), _numpy(name, float))
    # Rounding twice is harmless for + - * / and sqrt, as a double has over twice the digits.
    return (lambda *operands: to_float32(double(*operands))) if type_ is F32 else double


def _numpy(name: str, number: Callable[[float], Any]) -> Operator:
    ufunc = getattr(np, _NUMPY_NAMES.get(name, name))

    def compute(*operands: float) -> float:
        with np.errstate(all="ignore"):
            return float(ufunc(*map(number, operands)))

    return compute


def _without_errors(python: Operator, special: Operator) -> Operator:
    """Python raises where C gives an infinity or NaN."""

    def compute(*operands: float) -> Any:
        try:
            return python(*operands)
        except (ArithmeticError, ValueError):
            return special(*operands)

    return compute


def _gamma_at_the_edges(x: float) -> float:
    return math.nan if x <= -1 else math.copysign(math.inf, x)


def _fused_multiply_add(a: float, b: float, c: float, type_: ScalarType) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return _rounded(exact, type_) if exact else a * b + c


def _rounded(exact: Fraction, type_: ScalarType) -> float:
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if type_ is not F32:
        return nearest
    # Rounding to odd first keeps the second rounding from seeing a false tie.
    if nearest != exact and (nearest / math.ulp(nearest)) % 2 == 0:
        nearest = math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return to_float32(nearest)
