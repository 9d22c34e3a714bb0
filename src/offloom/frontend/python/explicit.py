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
    Scalar,
    Static,
    Value,
    integer,
)
from offloom.ir.nodes import Const

_MOST_LANES = 1024


@handles(explicit.outer, mixtures=True)
def _outer(ctx: Context, first: Value, /, *rest: Value) -> Value:
    return replace(make_range(ctx, first, *rest), level="outer")


@handles(explicit.inner, mixtures=True)
def _inner(ctx: Context, *bounds: Value) -> Value:
    return replace(make_range(ctx, *(_fixed(ctx, bound, False) for bound in bounds)), level="inner")


@handles(explicit.shared)
def _shared(ctx: Context, shape: Value, dtype: Value = NONE) -> Value:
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
    if isinstance(size, Scalar) and size.kind == PY_INT:
        return integer(ctx.oracle.pinned(size.expr, None if is_needed else _MOST_LANES))
    return size
