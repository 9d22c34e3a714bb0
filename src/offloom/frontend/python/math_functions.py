"""The `math` module: C's functions, with the errors that Python adds to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from offloom.frontend.python import numbers, python_numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import NONE, Scalar, Value, boolean, real
from offloom.ir import make
from offloom.ir.make import all_of, any_of, at_most, equal, less, negate, op
from offloom.ir.nodes import Expr
from offloom.ir.operations import MATH_FUNCTIONS
from offloom.ir.types import F64

_ZERO, _ONE = make.const(0, F64), make.const(1, F64)


def _is_pole_of_gamma(x: Expr) -> Expr:
    return all_of(at_most(x, _ZERO), equal(op("floor", x), x))


_OUTSIDE_DOMAIN: dict[str, Callable[..., Expr]] = {
    "sqrt": lambda x: less(x, _ZERO),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: at_most(x, _ZERO)),
    "log1p": lambda x: at_most(x, make.const(-1, F64)),
    **dict.fromkeys(("sin", "cos", "tan"), make.is_infinite),
    **dict.fromkeys(("asin", "acos"), lambda x: less(_ONE, op("abs", x))),
    "acosh": lambda x: less(x, _ONE),
    "atanh": lambda x: at_most(_ONE, op("abs", x)),
    "tgamma": _is_pole_of_gamma,
    "lgamma": lambda x: all_of(_is_pole_of_gamma(x), make.is_finite(x)),
    "fmod": lambda x, y: any_of(
        all_of(make.is_infinite(x), equal(y, y)), all_of(equal(y, _ZERO), equal(x, x))
    ),
    "pow": lambda x, y: all_of(
        make.is_finite(y),
        any_of(
            all_of(equal(x, _ZERO), less(y, _ZERO)),
            all_of(less(x, _ZERO), make.is_finite(x), less(op("floor", y), y)),
        ),
    ),
}
_CAN_OVERFLOW = frozenset({"exp", "exp2", "expm1", "sinh", "cosh", "tgamma", "lgamma", "pow"})
_ROUNDING = ("floor", "ceil", "trunc")


def _apply(ctx: Context, name: str, *values: Value) -> Expr:
    args = tuple(ctx.share(numbers.to_float(ctx, value)) for value in values)
    if name in _OUTSIDE_DOMAIN:
        inside = negate(_OUTSIDE_DOMAIN[name](*args))
        ctx.check(inside, ValueError, "math domain error", deferrable=True)
    result = python_numbers.float_power(ctx, *args) if name == "pow" else op(name, *args)
    if name in _CAN_OVERFLOW:
        return python_numbers.finite_result(ctx, result, args, "math range error")
    return result


def _plain(name: str, arity: int) -> Callable[..., Value]:
    if arity == 1:
        return lambda ctx, x, /: real(_apply(ctx, name, x))
    return lambda ctx, x, y, /: real(_apply(ctx, name, x, y))


def _rounding(name: str) -> Callable[..., Value]:
    def translate(ctx: Context, x: Value, /) -> Value:
        if isinstance(x, Scalar) and x.kind.python and not x.expr.type.is_float:
            return numbers.to_int(ctx, x)
        if name == "trunc" and not (isinstance(x, Scalar) and x.dtype == "float64"):
            ctx.fail(TypeError, "the number has no __trunc__ method")
        return numbers.to_int(ctx, real(numbers.to_float(ctx, x)), name)

    return translate


def _test(holds: Callable[[Expr], Expr]) -> Callable[..., Value]:
    return lambda ctx, x, /: boolean(holds(ctx.share(numbers.to_float(ctx, x))))


def _scaling(factor: float) -> Callable[..., Value]:
    return lambda ctx, x, /: real(make.mul(numbers.to_float(ctx, x), make.const(factor, F64)))


_PYTHON_NAMES = {"tgamma": "gamma", "abs": "fabs"}
for _name, _arity in (MATH_FUNCTIONS | {"abs": 1, "fmod": 2, "pow": 2}).items():
    if _name in _ROUNDING:
        handles(getattr(math, _name))(_rounding(_name))
    elif _name != "rint":
        handles(getattr(math, _PYTHON_NAMES.get(_name, _name)), mixtures=True)(
            _plain(_name, _arity)
        )
handles(math.isnan, mixtures=True)(_test(make.is_nan))
handles(math.isinf, mixtures=True)(_test(make.is_infinite))
handles(math.isfinite, mixtures=True)(_test(make.is_finite))
handles(math.degrees, mixtures=True)(_scaling(180 / math.pi))
handles(math.radians, mixtures=True)(_scaling(math.pi / 180))


@handles(math.log, mixtures=True)
def _log(ctx: Context, x: Value, base: Value = NONE, /) -> Value:
    natural = real(_apply(ctx, "log", x))
    if base == NONE:
        return natural
    return python_numbers.binary(ctx, "div", natural, real(_apply(ctx, "log", base)))


@handles(math.hypot, mixtures=True)
def _hypot(ctx: Context, /, *coordinates: Value) -> Value:
    first, *others = [numbers.to_float(ctx, value) for value in coordinates] or [_ZERO]
    return real(
        reduce(lambda a, b: op("hypot", a, b), others, first) if others else op("abs", first)
    )
