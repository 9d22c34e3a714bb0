"""Handlers for `offloom.library.intrinsics`, the library's ways of talking to the compiler."""

from __future__ import annotations

from dataclasses import replace

from offloom import random
from offloom.frontend.python import arrays, boxing, flow, numbers, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_dtype, as_extents
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.iteration import make_range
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
    is_complex,
    known_number,
)
from offloom.ir import make
from offloom.ir.make import ONE
from offloom.library import intrinsics
from offloom.support import objects


@handles(intrinsics.by_numpy)
def _by_numpy(ctx: Context, dtype: Value, shape: Value, *call: Value, **options: Value) -> Value:
    deferred = Deferred((*call, *options.values()), tuple(options))
    return boxing.array_from_numpy(ctx, deferred, as_dtype(ctx, dtype), as_extents(ctx, shape))


@handles(intrinsics.into)
def _into(ctx: Context, out: Array, *call: Value) -> Value:
    boxing.call_python(ctx, Deferred((*call, out), ("out",)), writes=[out])
    return out


@handles(intrinsics.by_device_blas)
def _by_device_blas(ctx: Context, out: Array, *factors: Array) -> Value:
    def has_whole_lines(matrix: Array) -> bool:
        steps = [step for _, step in matrix.axes]
        last = matrix.base.type.ndim - 1 - is_complex(matrix.dtype)
        axes = {axis for axis, _ in matrix.axes} - {None}
        return matrix.base.type.dense and steps == [ONE, ONE] and last in axes and len(axes) == 2

    a, b = (f if has_whole_lines(f) else arrays.copy(ctx, f) for f in factors)
    call = Deferred((Static(objects.multiply_on_device), a, b, out), ("out",))
    boxing.call_python(ctx, call, writes=[out], effect="device")
    return out


@handles(intrinsics.add_in_any_order)
def _add_in_any_order(ctx: Context, total: Scalar, term: Scalar) -> Value:
    parts = (make.op("accumulate", *pair) for pair in zip(total.parts, term.parts, strict=True))
    return numbers.frozen(ctx, Scalar(total.kind, tuple(parts)))


@handles(random._each)
def _each(ctx: Context, formula: Value, dtype: Value, *operands: Value) -> Value:
    return ufuncs.mapped(ctx, as_dtype(ctx, dtype), ufuncs.as_kernel(ctx, formula), *operands)


@handles(intrinsics.operands_for, mixtures=True)
def _operands_for(
    ctx: Context, ufunc: Static, operands: Items, dtype: Value, casting: Static
) -> Value:
    def converted(*cases: Value) -> Value:
        data = [ufuncs.as_data(ctx, case) for case in cases]
        wanted = as_dtype(ctx, dtype)
        signature = ufuncs.signature_for(
            ctx, ufunc.obj, list(map(ufuncs.kind_of, data)), None, wanted, casting.obj
        )
        return Items(
            tuple(ufuncs.prepare(ctx, "", *pair) for pair in zip(data, signature, strict=False))
        )

    return flow.by_case(ctx, converted, *operands.items)


@handles(intrinsics.in_any_order)
def _in_any_order(ctx: Context, *bounds: Value) -> Value:
    return replace(make_range(ctx, *bounds), unordered=True)


@handles(intrinsics.in_loop)
def _in_loop(ctx: Context) -> Value:
    return boolean(ctx.loop_depth > 0)


@handles(intrinsics.on_device)
def _on_device(ctx: Context) -> Value:
    return boolean(ctx.plain_loops)


@handles(intrinsics.has_device_blas)
def _has_device_blas(ctx: Context) -> Value:
    return boolean(ctx.gpu is not None and ctx.gpu.has_blas and not ctx.has_ranks)


@handles(intrinsics.has_whole_rows)
def _has_whole_rows(ctx: Context, array: Array) -> Value:
    return boolean(arrays.strides_of(array)[-1] == make.const(1 + is_complex(array.dtype)))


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


@handles(intrinsics.is_constant)
def _is_constant(ctx: Context, value: Value) -> Value:
    return boolean(known_number(value) is not None)


@handles(intrinsics.is_exact)
def _is_exact(ctx: Context) -> Value:
    return boolean(ctx.options.exact)


@handles(intrinsics.is_standalone)
def _is_standalone(ctx: Context) -> Value:
    return boolean(ctx.options.standalone)


@handles(intrinsics.refuse)
def _refuse(ctx: Context, problem: Static, advice: Static) -> Value:
    ctx.refuse(problem.obj, advice.obj)
