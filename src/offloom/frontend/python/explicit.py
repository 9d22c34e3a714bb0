"""Handlers for `offloom.explicit`, the loops and memory of explicit kernels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from offloom import explicit
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.iteration import make_range
from offloom.frontend.python.values import (
    NONE,
    PY_INT,
    Items,
    Range,
    Scalar,
    Static,
    Value,
    integer,
)
from offloom.ir import make
from offloom.ir.nodes import Const, Level
from offloom.ir.types import INDEX

_MOST_LANES = 1024


@handles(explicit.outer, mixtures=True)
def _outer(ctx: Context, first: Value, /, *rest: Value) -> Value:
    return _at(ctx, "outer", make_range(ctx, first, *rest))


@handles(explicit.inner, mixtures=True)
def _inner(ctx: Context, *bounds: Value) -> Value:
    return _at(ctx, "inner", make_range(ctx, *(_fixed(ctx, bound, False) for bound in bounds)))


def _at(ctx: Context, level: Level, loop: Range) -> Range:
    """Its author did not vouch for arguments that overlap, so then it is a loop like any other."""
    return loop if ctx.inputs.overlapping() else replace(loop, level=level)


@handles(explicit.shared)
def _shared(ctx: Context, shape: Value, dtype: Value = NONE) -> Value:
    if ctx.level is None and not ctx.inputs.overlapping():
        ctx.refuse("`ol.shared` belongs inside an `ol.outer` loop", "Move it there.")
    sizes = shape.items if isinstance(shape, Items) else (shape,)
    fixed = Items(tuple(_fixed(ctx, size, True) for size in sizes))
    if not all(isinstance(size, Scalar) and isinstance(size.expr, Const) for size in fixed.items):
        ctx.refuse(
            "the shape of a shared array must be known when the kernel is compiled",
            "Make it of constants, globals, arguments and the lengths of their axes.",
        )
    return ctx.call(Static(np.empty), fixed, dtype)


@handles(explicit.barrier)
def _barrier(ctx: Context) -> Value:
    if ctx.level == "inner":
        ctx.refuse(
            "a barrier cannot be inside an inner loop, whose iterations Python runs one by one",
            "End the loop here and start another.",
        )
    return NONE


def _fixed(ctx: Context, size: Value, is_needed: bool) -> Value:
    if isinstance(size, Scalar) and (
        size.kind == PY_INT or (is_needed and size.expr.type.is_integer)
    ):
        length = make.cast(size.expr, INDEX)
        return integer(ctx.oracle.pinned(length, None if is_needed else _MOST_LANES))
    return size
