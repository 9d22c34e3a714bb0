"""Handlers for `offloom.library.intrinsics`, the library's ways of talking to the compiler."""

from __future__ import annotations

from offloom.frontend.python import boxing, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_dtype, as_extents
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    NONE,
    Array,
    Deferred,
    Items,
    Scalar,
    Static,
    Value,
    boolean,
    integer,
)
from offloom.library import intrinsics


@handles(intrinsics.by_numpy)
def _by_numpy(ctx: Context, dtype: Value, shape: Value, *call: Value, **options: Value) -> Value:
    deferred = Deferred((*call, *options.values()), tuple(options))
    return boxing.array_from_numpy(ctx, deferred, as_dtype(ctx, dtype), as_extents(ctx, shape))


@handles(intrinsics.into)
def _into(ctx: Context, out: Array, *call: Value) -> Value:
    boxing.call_python(ctx, Deferred((*call, out), ("out",)), writes=[out])
    return out


@handles(intrinsics.require)
def _require(
    ctx: Context, condition: Scalar, error: Static, message: Static, *shown: Value
) -> Value:
    details = [
        as_extents(ctx, v) if isinstance(v, Items) else numbers.as_index(ctx, v) for v in shown
    ]
    if not ctx.oracle.expects(condition.expr):
        ctx.check(condition.expr, error.obj, message.obj, *details)
    return NONE


@handles(intrinsics.likely)
def _likely(ctx: Context, condition: Scalar) -> Value:
    return boolean(ctx.oracle.expects(condition.expr) or condition.expr)


@handles(intrinsics.known)
def _known(ctx: Context, value: Value) -> Value:
    return integer(numbers.known_int(ctx, value, "this argument"))


@handles(intrinsics.is_exact)
def _is_exact(ctx: Context) -> Value:
    return boolean(ctx.options.exact)


@handles(intrinsics.refuse)
def _refuse(ctx: Context, problem: Static, advice: Static) -> Value:
    ctx.refuse(problem.obj, advice.obj)
