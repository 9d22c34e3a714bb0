"""Python's indices, slices and ranges as positions and counts."""

from __future__ import annotations

from typing import NamedTuple

from offloom.frontend.python.context import Context
from offloom.frontend.python.numbers import as_index
from offloom.frontend.python.values import NONE, Range, Slice, Value
from offloom.ir.make import (
    ONE,
    ZERO,
    add,
    all_of,
    at_most,
    cast,
    const,
    less,
    mul,
    op,
    select,
    sub,
    within,
)
from offloom.ir.nodes import Const, Expr
from offloom.ir.types import INDEX, WIDE


class Progression(NamedTuple):
    start: Expr
    step: Expr
    length: Expr


def position(ctx: Context, index: Expr, extent: Expr, axis: int | None = None) -> Expr:
    """Wraps a negative index, and checks that it is in range."""
    if ctx.holds(within(index, ZERO, extent)):
        return index
    message = "index {} is out of range for length {}"
    if axis is not None:
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    if ctx.oracle.proves(at_most(ZERO, index)):
        ctx.check(less(index, extent), IndexError, message, index, extent)
        return index
    if ctx.holds(less(index, ZERO)):
        ctx.check(at_most(op("neg", extent), index), IndexError, message, index, extent)
        return ctx.freeze(add(index, extent))
    ctx.check(within(index, op("neg", extent), extent), IndexError, message, index, extent)
    return ctx.let(select(less(index, ZERO), add(index, extent), index), "position")


def of_slice(ctx: Context, cut: Slice, extent: Expr) -> Progression:
    start, stop, given = cut.items
    step = ONE if given == NONE else as_index(ctx, given)
    ctx.check(op("ne", step, ZERO), ValueError, "slice step cannot be zero")

    def forward() -> tuple[Expr, Expr]:
        first, last = (
            _bound(ctx, start, extent, ZERO, ZERO),
            _bound(ctx, stop, extent, ZERO, extent),
        )
        return first, _steps(ctx, sub(last, first), step)

    def backward() -> tuple[Expr, Expr]:
        first = _bound(ctx, start, extent, const(-1), sub(extent, ONE))
        last = _bound(ctx, stop, extent, const(-1), const(-1))
        return first, _steps(ctx, sub(first, last), op("neg", op("max", step, const(-(2**62)))))

    if ctx.oracle.expects(less(ZERO, step)):
        first, length = forward()
    elif ctx.oracle.expects(less(step, ZERO)):
        first, length = backward()
    else:
        pairs = zip(forward(), backward(), strict=True)
        first, length = (select(less(ZERO, step), *pair) for pair in pairs)
    return Progression(ctx.freeze(first), step, ctx.freeze(length))


def _bound(ctx: Context, given: Value, extent: Expr, lowest: Expr, default: Expr) -> Expr:
    if given == NONE:
        return default
    index, highest = as_index(ctx, given), add(extent, lowest)
    wrapped = add(index, extent)
    if ctx.oracle.expects(all_of(at_most(ZERO, index), at_most(index, highest))):
        return index
    if ctx.oracle.expects(all_of(less(index, ZERO), at_most(lowest, wrapped))):
        return wrapped
    from_start, from_end = op("min", index, highest), op("max", wrapped, lowest)
    if ctx.oracle.expects(at_most(ZERO, index)):
        return ctx.freeze(from_start)
    return ctx.freeze(select(less(index, ZERO), from_end, from_start))


def _steps(ctx: Context, distance: Expr, step: Expr) -> Expr:
    """How many steps of a positive size start within the distance."""
    distance = ctx.at_least_zero(distance)
    return distance if step == ONE else add(op("floordiv", sub(distance, ONE), step), ONE)


def bounds_of(ctx: Context, numbers: Range) -> tuple[Expr, ...]:
    return tuple(as_index(ctx, item) for item in numbers.items)


def of_range(ctx: Context, numbers: Range, clamped: bool = True) -> Progression:
    """Unless `clamped`, the length of an empty range may be negative."""
    start, stop, step = bounds_of(ctx, numbers)
    sign = select(ctx.settled(less(step, ZERO)), const(-1), ONE)
    ends = (start, stop) if sign == const(-1) else (stop, start)
    modest = all_of(op("sub_fits", *ends), less(const(INDEX.lowest), step))
    if isinstance(sign, Const) and ctx.oracle.expects(modest):
        distance, size = sub(*ends), mul(step, sign)
        if clamped or size != ONE:
            distance = _steps(ctx, distance, size)
        return Progression(start, step, ctx.freeze(distance))
    first, last, stride, one = (cast(value, WIDE) for value in (start, stop, step, ONE))
    distance = mul(sub(last, first), cast(sign, WIDE))
    count = add(op("floordiv", sub(distance, one), op("abs", stride)), one)
    length = ctx.let(op("max", count, const(0, WIDE)), "length")
    ctx.check(at_most(length, const(INDEX.highest, WIDE)), OverflowError, "the range is too long")
    return Progression(start, step, ctx.let(cast(length, INDEX), "length"))
