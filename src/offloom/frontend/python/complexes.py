"""Complex arithmetic on pairs of floats. The longer formulas are in `library/complex_math.py`."""

from __future__ import annotations

from functools import cache

import numpy as np

from offloom.frontend.python.context import Context
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.numbers import shared
from offloom.frontend.python.values import Items, Scalar, Static, known_number, numpy_scalar
from offloom.ir.make import (
    add,
    all_of,
    any_of,
    at_most,
    const,
    equal,
    is_infinite,
    less,
    mul,
    op,
    select,
    sub,
)
from offloom.ir.nodes import Expr
from offloom.ir.types import F32
from offloom.library import complex_math


def compare(name: str, left: Scalar, right: Scalar) -> Expr:
    (a, b), (c, d) = left.parts, right.parts
    if name in ("eq", "ne"):
        return (all_of if name == "eq" else any_of)(op(name, a, c), op(name, b, d))
    ordered = all_of(less(a, c), equal(b, b), equal(d, d))
    return any_of(ordered, all_of(equal(a, c), op(name, b, d)))


def arithmetic(ctx: Context, name: str, left: Scalar, right: Scalar) -> Scalar:
    """Both operands have one dtype."""
    if name in ("add", "sub"):
        pairs = zip(left.parts, right.parts, strict=True)
        return numpy_scalar(left.dtype, *(op(name, *pair) for pair in pairs))
    left, right = shared(ctx, left), shared(ctx, right)
    if name == "pow":
        if known_number(right) == 2:
            return arithmetic(ctx, "mul", left, left)
        return by_formula(ctx, "power", left, right)
    (a, b), (c, d) = left.parts, right.parts
    if name == "mul":
        return numpy_scalar(left.dtype, sub(mul(a, c), mul(b, d)), add(mul(a, d), mul(b, c)))
    return numpy_scalar(left.dtype, *_divide(ctx, a, b, c, d))


@cache
def numpy_fuses(dtype: str) -> bool:
    """Whether NumPy's loops over arrays use `fused_product`. That depends on the machine."""
    z = np.full(16, (1 + 1j) / 3, dtype)
    return bool((z * z)[0].real)


def fused_product(ctx: Context, left: Scalar, right: Scalar | None = None) -> Scalar:
    """Or the square. Iterations such as z = z * z + c would amplify any other rounding."""
    left = shared(ctx, left)
    (a, b), (c, d) = left.parts, shared(ctx, right or left).parts
    return numpy_scalar(
        left.dtype, op("fma", a, c, op("neg", mul(b, d))), op("fma", a, d, mul(b, c))
    )


def magnitude(ctx: Context, x: Expr, y: Expr) -> Expr:
    """`hypot`, without a call or a branch. Scaling by a power of two keeps the squares in range."""
    limit, factor = (2.0**50, 2.0**90) if x.type is F32 else (2.0**400, 2.0**700)
    size = ctx.share(add(op("abs", x), op("abs", y)))

    def by_size(if_large: float) -> Expr:
        rest = select(
            less(size, const(1 / limit, x.type)), const(1 / if_large, x.type), const(1, x.type)
        )
        return select(less(const(limit, x.type), size), const(if_large, x.type), rest)

    scale = ctx.share(by_size(1 / factor))
    a, b = (ctx.share(mul(part, scale)) for part in (x, y))
    root = mul(op("sqrt", add(mul(a, a), mul(b, b))), by_size(factor))
    return select(any_of(is_infinite(x), is_infinite(y)), const(np.inf, x.type), root)


def _divide(ctx: Context, a: Expr, b: Expr, c: Expr, d: Expr) -> tuple[Expr, Expr]:
    """Smith's method, which does not overflow where the textbook formula does."""
    zero = const(0, a.type)
    wide = ctx.share(at_most(op("abs", d), op("abs", c)))
    large, small = ctx.share(select(wide, c, d)), ctx.share(select(wide, d, c))
    ratio = ctx.share(op("div", small, large))
    scale = ctx.share(add(large, mul(small, ratio)))
    tops = (
        select(wide, add(a, mul(b, ratio)), add(mul(a, ratio), b)),
        select(wide, sub(b, mul(a, ratio)), sub(mul(b, ratio), a)),
    )
    by_zero = ctx.share(all_of(equal(c, zero), equal(d, zero)))
    real, imaginary = (
        op("div", select(by_zero, part, top), select(by_zero, zero, scale))
        for part, top in zip((a, b), tops, strict=True)
    )
    return real, imaginary


def by_formula(ctx: Context, name: str, *operands: Scalar) -> Scalar:
    """Worked out in double precision."""
    formula = complex_math.FORMULAS.get(name)
    if formula is None:
        ctx.refuse(
            f"{name} of complex numbers is not supported",
            "Write it in terms of exp, log and sqrt, or of the real and imaginary parts.",
        )
    wide = (shared(ctx, cast(operand, "complex128")) for operand in operands)
    result = ctx.call(Static(formula), *(numpy_scalar("float64", p) for z in wide for p in z.parts))
    assert isinstance(result, Items)
    parts = [item.expr for item in result.items if isinstance(item, Scalar)]
    return cast(numpy_scalar("complex128", *parts), operands[0].dtype)
