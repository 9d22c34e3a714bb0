"""What each ufunc does to one element, given operands of the types that NumPy chose for it."""

from __future__ import annotations

import math
from collections.abc import Callable

from offloom.frontend.python import complexes
from offloom.frontend.python.context import Context
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.numbers import shared
from offloom.frontend.python.python_numbers import float_power
from offloom.frontend.python.values import Scalar, Static, is_complex, numpy_scalar
from offloom.ir import make
from offloom.ir.make import all_of, any_of, const, is_nan, less, op, select
from offloom.ir.nodes import Const, Expr
from offloom.ir.operations import MATH_FUNCTIONS
from offloom.ir.types import BOOL, I64, U64, WIDE
from offloom.library import elementwise

OPERATORS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "fmod": "fmod",
    "minimum": "min",
    "maximum": "max",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "left_shift": "shl",
    "right_shift": "shr",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "signbit": "signbit",
} | {("arc" + name[1:] if name[0] == "a" else name): name for name in MATH_FUNCTIONS}

_ON_BOOL = {"add": "or", "mul": "and", "max": "or", "min": "and"}
COMPARISONS = {
    "less": ("lt", False),
    "less_equal": ("le", False),
    "greater": ("lt", True),
    "greater_equal": ("le", True),
    "equal": ("eq", False),
    "not_equal": ("ne", False),
}
"""The IR's operator, and whether the operands change places."""
_LOGICAL = {f"logical_{name}": name for name in ("and", "or", "xor", "not")}
_TESTS: dict[str, tuple[Callable[[Expr], Expr], Callable[..., Expr]]] = {
    "isnan": (is_nan, any_of),
    "isinf": (make.is_infinite, any_of),
    "isfinite": (make.is_finite, all_of),
}


def _sign(x: Expr) -> Expr:
    zero, one = const(0, x.type), const(1, x.type)
    rest = select(is_nan(x), x, zero) if x.type.is_float else zero
    return select(less(zero, x), one, select(less(x, zero), const(-1, x.type), rest))


def _ignoring_nan(name: str) -> Callable[[Expr, Expr], Expr]:
    def kernel(x: Expr, y: Expr) -> Expr:
        return select(is_nan(x), y, select(is_nan(y), x, _operator(name, x, y)))

    return kernel


def _scaling(numerator: float, denominator: float) -> Callable[[Expr], Expr]:
    def kernel(x: Expr) -> Expr:
        factor = const(numerator, x.type).value / const(denominator, x.type).value
        return make.mul(x, const(factor, x.type))

    return kernel


_FORMULAS: dict[str, Callable[..., Expr]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: make.mul(x, x),
    "sign": _sign,
    "fmin": _ignoring_nan("min"),
    "fmax": _ignoring_nan("max"),
    **dict.fromkeys(("deg2rad", "radians"), _scaling(math.pi, 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaling(180, math.pi)),
}

SUPPORTED = frozenset(
    {*OPERATORS, *COMPARISONS, *_LOGICAL, *_TESTS, *_FORMULAS, *elementwise.FORMULAS}
    | {"power", "float_power", "reciprocal"}
)


def apply(ctx: Context, name: str, dtype: str, *operands: Scalar) -> Scalar:
    """`dtype` is the result's."""
    if name in _LOGICAL:
        return numpy_scalar(dtype, op(_LOGICAL[name], *(cast(x, "bool").expr for x in operands)))
    if name in COMPARISONS:
        return numpy_scalar(dtype, _compare(ctx, name, *operands))
    if name in _TESTS:
        test, combine = _TESTS[name]
        if not operands[0].expr.type.is_float:
            return numpy_scalar(dtype, const(name == "isfinite", BOOL))
        return numpy_scalar(dtype, combine(*map(test, shared(ctx, operands[0]).parts)))
    if is_complex(operands[0].dtype):
        return _complex(ctx, name, dtype, *operands)
    if name in elementwise.FORMULAS:
        result = ctx.call(Static(elementwise.FORMULAS[name]), *operands)
        assert isinstance(result, Scalar)
        return result
    return numpy_scalar(dtype, _real(ctx, name, *(operand.expr for operand in operands)))


def _operator(name: str, *args: Expr) -> Expr:
    if args[0].type is BOOL:
        name = _ON_BOOL.get(name, name)
    unchanged = name in ("floor", "ceil", "trunc") or (name == "abs" and not args[0].type.is_signed)
    return args[0] if unchanged and not args[0].type.is_float else op(name, *args)


def _real(ctx: Context, name: str, *args: Expr) -> Expr:
    type = args[0].type
    if name in OPERATORS:
        return _operator(OPERATORS[name], *args)
    if name in _FORMULAS:
        return _FORMULAS[name](*map(ctx.share, args))
    if name == "reciprocal":
        if not type.is_float:
            ctx.refuse("np.reciprocal of integers is not supported", "Write 1 / x, or 1 // x.")
        return op("div", const(1, type), args[0])
    base, exponent = args
    if type.is_float:
        return float_power(ctx, base, exponent)
    if isinstance(exponent, Const) and exponent.value in (2, 3):
        return _small_power(ctx.share(base), exponent)
    exponent = ctx.share(exponent)
    if type.is_signed:
        message = "Integers to negative integer powers are not allowed"
        ctx.check(make.at_most(const(0, type), exponent), ValueError, message, deferrable=True)
    return op("pow", base, exponent)


def _small_power(base: Expr, exponent: Const) -> Expr:
    square = make.mul(base, base)
    return square if exponent.value == 2 else make.mul(square, base)


def _compare(ctx: Context, name: str, left: Scalar, right: Scalar) -> Expr:
    operator, swapped = COMPARISONS[name]
    if swapped:
        left, right = right, left
    if is_complex(left.dtype):
        return complexes.compare(operator, shared(ctx, left), shared(ctx, right))
    types = {left.expr.type, right.expr.type}
    common = left.expr.type if len(types) == 1 else WIDE if types & {U64, WIDE} else I64
    return op(operator, make.cast(left.expr, common), make.cast(right.expr, common))


def _complex(ctx: Context, name: str, dtype: str, *operands: Scalar) -> Scalar:
    z = shared(ctx, operands[0])
    x, y = z.parts
    match name:
        case "add" | "subtract" | "multiply" | "divide":
            return complexes.arithmetic(ctx, OPERATORS[name], z, operands[1])
        case "power" | "float_power":
            return complexes.arithmetic(ctx, "pow", z, operands[1])
        case "square":
            return complexes.arithmetic(ctx, "mul", z, z)
        case "absolute":
            return numpy_scalar(dtype, complexes.magnitude(ctx, x, y))
        case "positive":
            return z
        case "conjugate":
            return numpy_scalar(dtype, x, op("neg", y))
        case "negative" | "rint":
            return numpy_scalar(dtype, op(OPERATORS[name], x), op(OPERATORS[name], y))
    return complexes.by_formula(ctx, name, *operands)
