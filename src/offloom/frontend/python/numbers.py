"""Conversions between kinds of number, with the errors that Python and NumPy raise."""

from __future__ import annotations

from typing import Any

import numpy as np

from offloom.frontend.python import arrays
from offloom.frontend.python.context import Context
from offloom.frontend.python.flow import scalar_by_case
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.values import (
    PY_INT,
    Array,
    Flat,
    Items,
    Lazy,
    Scalar,
    Static,
    Value,
    constant,
    describe,
    element_type,
    integer,
    is_complex,
    known_number,
    real,
)
from offloom.ir import make
from offloom.ir.nodes import Expr, If
from offloom.ir.types import BOOL, F64, INDEX, U64, ScalarType

TOO_LARGE = "a Python int does not fit in 64 bits; use a float, or np.uint64 if it should wrap"


def is_huge(value: Value) -> bool:
    """An integer constant beyond 64 bits."""
    return isinstance(value, Static) and type(value.obj) is int


def shared(ctx: Context, value: Scalar) -> Scalar:
    return Scalar(value.kind, tuple(map(ctx.share, value.parts)), value.general)


def frozen(ctx: Context, value: Scalar) -> Scalar:
    return Scalar(value.kind, tuple(map(ctx.freeze, value.parts)))


def as_scalar(ctx: Context, value: Value, wanted: str = "a number") -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Array | Lazy):
        if value.shape:
            ctx.fail(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        return frozen(ctx, arrays.element(value, ()))
    if is_huge(value):
        ctx.fail(OverflowError, TOO_LARGE)
    if isinstance(value, Flat):
        ctx.refuse("`flat` can only be indexed or looped over", "Use ravel().")
    if isinstance(value, Static) and (value.register is not None or type(value.obj) is str):
        ctx.refuse(f"{describe(value)} cannot be used as {wanted}", "Convert it before the call.")
    ctx.fail(TypeError, f"{describe(value)} cannot be interpreted as {wanted}")


def fits(ctx: Context, value: Expr, type: ScalarType) -> Expr:
    """Whether an integer is one of the type's values."""
    own, (low, high) = value.type, ctx.oracle.interval(value)
    above = make.at_most(make.const(type.lowest, own), value) if low < type.lowest else make.TRUE
    below = make.at_most(value, make.const(type.highest, own)) if high > type.highest else make.TRUE
    return make.all_of(above, below)


def to_int(ctx: Context, value: Scalar, rounding: str | None = None) -> Scalar:
    """Python's `int`, after a rounding function if one is named."""
    if is_complex(value.dtype) and value.kind.python:
        ctx.fail(TypeError, "a complex number cannot be converted to int")
    number = value.expr
    if number.type.is_float:
        number = ctx.share(make.op(rounding, number) if rounding else number)
        is_number = make.equal(number, number)
        limit = make.const(2.0**63, number.type)
        in_range = make.within(number, make.const(-limit.value, number.type), limit)
        with ctx.nested() as doubtful:
            ctx.check(is_number, ValueError, "cannot convert float NaN to integer", deferrable=True)
            ctx.check(in_range, OverflowError, TOO_LARGE, deferrable=True)
        ctx.emit(
            If(make.negate(make.less(make.op("abs", number), limit)), tuple(doubtful), (), ctx.span)
        )
    elif number.type is U64:
        number = ctx.share(number)
        ctx.check(fits(ctx, number, INDEX), OverflowError, TOO_LARGE, deferrable=True)
    return integer(make.cast(number, INDEX))


def to_float(ctx: Context, value: Value) -> Expr:
    def convert(case: Value) -> Scalar:
        number = as_scalar(ctx, evaluated(ctx, float, case) if is_huge(case) else case)
        if is_complex(number.dtype) and number.kind.python:
            ctx.fail(TypeError, "must be real number, not complex")
        return real(cast(number, F64.label).expr)

    return scalar_by_case(ctx, convert, value).expr


def as_index(ctx: Context, value: Value, error: type[Exception] = TypeError) -> Expr:
    """Python's `operator.index`."""

    def convert(case: Value) -> Scalar:
        number = as_scalar(ctx, case, "an integer")
        type = number.expr.type
        if type.is_float or (type is BOOL and not number.kind.python):
            ctx.fail(error, f"{describe(case)} cannot be interpreted as an integer")
        if number.kind == PY_INT and number.general and number.general.dtype == "int64":
            return to_int(ctx, number.general)
        return to_int(ctx, number)

    return ctx.freeze(scalar_by_case(ctx, convert, value).expr)


def as_operand(ctx: Context, value: Value, dtype: str) -> Scalar:
    """Converts as a ufunc does, which refuses a Python int that does not fit."""
    if is_huge(value):
        return as_scalar(ctx, evaluated(ctx, np.dtype(dtype).type, value))
    number = as_scalar(ctx, value)
    type = element_type(dtype)
    if number.kind == PY_INT and type.is_integer:
        number = shared(ctx, number)
        message = f"Python integer out of bounds for {dtype}"
        ctx.check(fits(ctx, number.expr, type), OverflowError, message, deferrable=True)
    return cast(number, dtype)


def for_element(ctx: Context, value: Value, dtype: str, strict: bool = True) -> Scalar:
    """Converts as storing into an array does; if not `strict`, as `np.int8(value)` does."""
    type = element_type(dtype)

    def convert(case: Value) -> Scalar:
        if is_huge(case):
            return as_operand(ctx, case, dtype)
        if case == Static(None) and not type.is_integer:
            return cast(as_scalar(ctx, constant(type.is_float and float("nan"))), dtype)
        if isinstance(case, Items) or (isinstance(case, Array | Lazy) and case.shape):
            ctx.fail(ValueError, "setting an array element with a sequence")
        number = as_scalar(ctx, case)
        python = number.kind.python
        if python and is_complex(number.dtype) and not is_complex(dtype) and type is not BOOL:
            ctx.fail(TypeError, f"a complex number cannot be converted to {dtype}")
        by_int = python or (strict and type.is_signed and isinstance(case, Scalar))
        always_fits = not number.expr.type.is_float and make.holds_all(type, number.expr.type)
        if not (type.is_integer and by_int) or always_fits:
            return cast(number, dtype)
        return as_operand(ctx, number if number.kind == PY_INT else to_int(ctx, number), dtype)

    return scalar_by_case(ctx, convert, value)


def evaluated(ctx: Context, function: Any, *constants: Value) -> Value:
    """Lets Python or NumPy work out a function of constant numbers."""
    try:
        with np.errstate(all="ignore"):
            return constant(function(*map(known_number, constants)))
    except (ArithmeticError, ValueError, TypeError) as error:
        ctx.fail_like(error)


def known_int(ctx: Context, value: Value, what: str) -> int:
    """An integer on which the shape of the code depends, such as an axis."""
    number = make.integer_of(as_index(ctx, ctx.inputs.fix(value)))
    if number is None:
        ctx.refuse(
            f"{what} must be known when the function is compiled",
            "Write it as a constant, or pass it as an argument.",
        )
    return number


def known_flag(ctx: Context, value: Value, what: str) -> bool:
    return known_int(ctx, value, what) != 0
