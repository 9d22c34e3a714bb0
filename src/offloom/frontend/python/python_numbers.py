"""Arithmetic on Python's own bool, int, float and complex."""

from __future__ import annotations

from offloom.frontend.python import complexes
from offloom.frontend.python.context import Context
from offloom.frontend.python.flow import choose
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.numbers import TOO_LARGE, shared
from offloom.frontend.python.values import (
    PY_BOOL,
    PY_COMPLEX,
    PY_INT,
    Scalar,
    Value,
    boolean,
    describe,
    integer,
    is_complex,
    real,
)
from offloom.ir import make
from offloom.ir.make import ZERO, all_of, any_of, at_most, const, equal, less, negate, op, select
from offloom.ir.nodes import Const, Expr
from offloom.ir.operations import COMPARISONS
from offloom.ir.types import F64, INDEX, WIDE

_BITWISE = frozenset({"and", "or", "xor"})
_EXACT_IN_FLOAT = 2**53


def binary(ctx: Context, name: str, left: Scalar, right: Scalar) -> Value:
    """`name` is the IR's, with "div" for true division."""
    dtypes = {left.dtype, right.dtype}
    if "complex128" in dtypes:
        result = _complex(ctx, name, left, right)
    elif "float64" in dtypes:
        result = _float(ctx, name, left, right)
    elif left.kind == right.kind == PY_BOOL and name in _BITWISE:
        result = boolean(op(name, left.expr, right.expr))
    else:
        result = _int(ctx, name, make.cast(left.expr, INDEX), make.cast(right.expr, INDEX))
    if result is None:
        ctx.fail(TypeError, f"unsupported operand types: {describe(left)} and {describe(right)}")
    return result


def unary(ctx: Context, name: str, value: Scalar) -> Scalar:
    """`name` is "neg", "pos", "abs" or "not" (for `~`)."""
    if value.kind in (PY_BOOL, PY_INT):
        number = make.cast(value.expr, INDEX)
        if name in ("neg", "abs"):
            number = ctx.share(number)
            ctx.check(less(const(INDEX.lowest), number), OverflowError, TOO_LARGE)
        return integer(number if name == "pos" else op(name, number))
    if name == "not":
        ctx.fail(TypeError, f"bad operand type for unary ~: {describe(value)}")
    if name == "abs" and is_complex(value.dtype):
        parts = shared(ctx, value).parts
        return real(finite_result(ctx, op("hypot", *parts), parts, "absolute value too large"))
    return value if name == "pos" else Scalar(value.kind, tuple(op(name, p) for p in value.parts))


def checked(ctx: Context, name: str, left: Expr, right: Expr) -> Expr:
    """A sum, difference or product of indices, which is an error if it does not fit."""
    left, right = ctx.share(left), ctx.share(right)
    ctx.check(op(f"{name}_fits", left, right), OverflowError, TOO_LARGE)
    return op(name, left, right)


def finite_result(ctx: Context, result: Expr, operands: tuple[Expr, ...], message: str) -> Expr:
    """It is an error for finite operands to give infinity."""
    result = ctx.share(result)
    excused = (negate(make.is_finite(part)) for part in operands if not isinstance(part, Const))
    ctx.check(
        any_of(negate(make.is_infinite(result)), *excused), OverflowError, message, deferrable=True
    )
    return result


def _nonzero(ctx: Context, divisor: Expr) -> Expr:
    divisor = ctx.share(divisor)
    condition = op("ne", divisor, const(0, divisor.type))
    ctx.check(condition, ZeroDivisionError, "division by zero", deferrable=True)
    return divisor


def _int(ctx: Context, name: str, left: Expr, right: Expr) -> Value | None:
    if name in COMPARISONS:
        return boolean(op(name, left, right))
    if name in _BITWISE:
        return integer(op(name, left, right))
    if name in ("add", "sub", "mul"):
        return integer(checked(ctx, name, left, right))
    left, right = ctx.share(left), ctx.share(right)
    match name:
        case "div":
            return _quotient(ctx, left, _nonzero(ctx, right))
        case "floordiv" | "mod":
            _nonzero(ctx, right)
            if name == "floordiv":
                fits = any_of(less(const(INDEX.lowest), left), op("ne", right, const(-1)))
                ctx.check(fits, OverflowError, TOO_LARGE)
            ctx.holds(less(ZERO, right))  # A guard for this lets later passes bound the result.
            return integer(op(name, left, right))
        case "shl" | "shr":
            ctx.check(at_most(ZERO, right), ValueError, "negative shift count", deferrable=True)
            if name == "shr":
                return integer(op(name, left, right))
            if isinstance(right, Const) and right.value < 63:
                return integer(checked(ctx, "mul", left, const(2**right.value)))
            return integer(checked(ctx, name, left, right))
        case "pow":
            if ctx.oracle.expects(at_most(ZERO, right)):
                return _int_power(ctx, left, right)
            return choose(
                ctx,
                at_most(ZERO, right),
                lambda: _int_power(ctx, left, right),
                lambda: _float_power(ctx, make.cast(left, F64), make.cast(right, F64), True),
            )
    return None


def _int_power(ctx: Context, base: Expr, exponent: Expr) -> Scalar:
    if isinstance(exponent, Const) and 1 <= exponent.value <= 4:
        result = base
        for _ in range(int(exponent.value) - 1):
            result = checked(ctx, "mul", result, base)
        return integer(result)
    return integer(checked(ctx, "pow", base, exponent))


def _is_exact(value: Expr) -> Expr:
    return all_of(at_most(const(-_EXACT_IN_FLOAT), value), at_most(value, const(_EXACT_IN_FLOAT)))


def _quotient(ctx: Context, left: Expr, right: Expr) -> Value:
    """Python rounds the true quotient once, even of ints that floats cannot hold."""

    def in_floats() -> Value:
        return real(op("div", make.cast(left, F64), make.cast(right, F64)))

    def in_integers() -> Value:
        top, bottom = (ctx.share(op("abs", make.cast(side, WIDE))) for side in (left, right))
        size = op("floor", op("log2", make.cast(op("max", top, const(1, WIDE)), F64)))
        shift = ctx.share(op("sub", const(124, F64), size))
        scaled = ctx.share(op("shl", top, make.cast(make.cast(shift, INDEX), WIDE)))
        inexact = make.cast(op("ne", op("mod", scaled, bottom), const(0, WIDE)), WIDE)
        rounded = make.cast(op("or", op("floordiv", scaled, bottom), inexact), F64)
        scale = make.cast(op("shl", const(1, WIDE), make.cast(make.cast(shift, INDEX), WIDE)), F64)
        sign = op("mul", make.cast(left, F64), make.cast(right, F64))
        return real(op("copysign", op("div", rounded, scale), sign))

    exact = all_of(_is_exact(left), _is_exact(right))
    return in_floats() if ctx.holds(exact) else choose(ctx, exact, in_floats, in_integers)


def _float(ctx: Context, name: str, left: Scalar, right: Scalar) -> Value | None:
    a, b = (cast(side, "float64").expr for side in (left, right))
    if name in COMPARISONS:
        whole = next((side.expr for side in (left, right) if side.kind == PY_INT), ZERO)
        if ctx.holds(_is_exact(whole)):
            return boolean(op(name, a, b))
        # Where rounding the int made them equal, the float is whole: compare as integers.
        a, b = ctx.share(a), ctx.share(b)
        return choose(
            ctx,
            all_of(equal(a, b), negate(_is_exact(whole))),
            lambda: boolean(op(name, make.cast(left.expr, WIDE), make.cast(right.expr, WIDE))),
            lambda: boolean(op(name, a, b)),
        )
    if name in ("add", "sub", "mul"):
        return real(op(name, a, b))
    if name in ("div", "floordiv", "mod"):
        if right.kind == PY_INT:
            _nonzero(ctx, right.expr)
            return real(op(name, a, b))
        return real(op(name, a, _nonzero(ctx, b)))
    if name == "pow":
        return _float_power(ctx, ctx.share(a), ctx.share(b), right.dtype != "float64")
    return None


def _float_power(ctx: Context, base: Expr, exponent: Expr, whole: bool) -> Scalar:
    zero = const(0, F64)
    if isinstance(exponent, Const):
        whole = whole or float(exponent.value).is_integer()
    pole = all_of(less(exponent, zero), equal(base, zero), make.is_finite(exponent))
    message = "zero cannot be raised to a negative power"
    ctx.check(negate(pole), ZeroDivisionError, message, deferrable=True)
    if not whole:
        fractional = less(op("floor", exponent), exponent)
        ctx.check(
            negate(all_of(less(base, zero), fractional, make.is_finite(base))),
            ValueError,
            "a negative float to a fractional power is complex; write complex(x) ** y",
            deferrable=True,
        )
    return real(
        finite_result(ctx, float_power(ctx, base, exponent), (base, exponent), "result too large")
    )


def float_power(ctx: Context, base: Expr, exponent: Expr) -> Expr:
    """C's `pow`, with common constant exponents done by cheaper means, within 2 ULP."""
    power = exponent.value if isinstance(exponent, Const) else None
    type = base.type
    if power not in (1, 2, 3, 4, -1, 0.5, -0.5, 1.5, -1.5):
        return op("pow", base, exponent)
    base = ctx.share(base)
    if power in (1, 2, 3):
        return base if power == 1 else make.mul(base, make.mul(base, base) if power == 3 else base)
    if power == 4:
        square = ctx.share(make.mul(base, base))
        return make.mul(square, square)
    if power == -1:
        return op("div", const(1, type), base)
    # Unlike `sqrt`, `pow` gives positive results for -0.0 and -inf.
    size = ctx.share(
        select(less(base, const(0, type)), _nan_unless_infinite(base), op("abs", base))
    )
    root = op("sqrt", size)
    if power > 0:
        return root if power == 0.5 else make.mul(size, root)
    inverse = op("div", const(1, type), root)
    return inverse if power == -0.5 else op("div", inverse, size)


def _nan_unless_infinite(value: Expr) -> Expr:
    return select(make.is_infinite(value), op("abs", value), const(float("nan"), value.type))


def _complex(ctx: Context, name: str, left: Scalar, right: Scalar) -> Value | None:
    a, b = (shared(ctx, cast(side, "complex128")) for side in (left, right))
    if name in ("eq", "ne"):
        return boolean(complexes.compare(name, a, b))
    if name not in ("add", "sub", "mul", "div", "pow"):
        return None
    zero = const(0, F64)
    if name == "div":
        nonzero = cast(b, "bool").expr
        ctx.check(nonzero, ZeroDivisionError, "complex division by zero", deferrable=True)
    if name != "pow":
        return Scalar(PY_COMPLEX, complexes.arithmetic(ctx, name, a, b).parts)
    defined = any_of(
        cast(a, "bool").expr, all_of(negate(less(b.expr, zero)), equal(b.parts[1], zero))
    )
    ctx.check(defined, ZeroDivisionError, "zero to a negative or complex power", deferrable=True)
    parts = shared(ctx, complexes.arithmetic(ctx, name, a, b)).parts
    finite = negate(any_of(*map(make.is_infinite, parts)))
    ctx.check(finite, OverflowError, "complex exponentiation", deferrable=True)
    return Scalar(PY_COMPLEX, parts)
