"""Dtypes and shapes, as the arguments that name them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from offloom.frontend.python import arrays, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    Array,
    Items,
    Lazy,
    List,
    Scalar,
    Static,
    Value,
    boolean,
    class_of_number,
    describe,
)
from offloom.ir import make
from offloom.support.kinds import DTYPE_NAMES

_SAFE = Static("safe")


def as_dtype(ctx: Context, value: Value) -> str:
    if not isinstance(value, Static):
        ctx.refuse(f"{describe(value)} cannot be a dtype", "Name one, such as np.float64.")
    try:
        dtype = np.dtype(value.obj)
    except TypeError as error:
        ctx.fail_like(error)
    if dtype.char not in DTYPE_NAMES or not dtype.isnative:
        ctx.refuse(
            f"the dtype {dtype} is not supported",
            "Use bool, an integer type, float32/64 or complex64/128.",
        )
    return DTYPE_NAMES[dtype.char]


def dtype_value(name: str) -> Static:
    return Static(np.dtype(name))


def as_extents(ctx: Context, value: Value) -> arrays.Shape:
    """One integer, or a sequence of them."""
    if isinstance(value, Items):
        return tuple(numbers.as_index(ctx, item) for item in value.items)
    if isinstance(value, List) or (isinstance(value, Array | Lazy) and value.shape):
        ctx.refuse("the number of dimensions must be known when compiling", "Give a tuple.")
    return (numbers.as_index(ctx, value),)


def as_shape(ctx: Context, value: Value) -> arrays.Shape:
    shape = as_extents(ctx, value)
    for extent in shape:
        if not ctx.oracle.expects(valid := make.at_most(make.ZERO, extent)):
            ctx.check(valid, ValueError, "negative dimensions are not allowed")
    return shape


@handles(np.dtype)
def _dtype(ctx: Context, dtype: Value) -> Value:
    return dtype_value(as_dtype(ctx, dtype))


@handles(np.result_type, np.promote_types)
def _result_type(ctx: Context, *operands: Value) -> Value:
    def stand_in(value: Value) -> object:
        if isinstance(value, Scalar):
            return class_of_number(value.kind)(0)
        return np.dtype(value.dtype if isinstance(value, Array | Lazy) else as_dtype(ctx, value))

    return dtype_value(np.result_type(*map(stand_in, operands)).name)  # type: ignore[arg-type]


@handles(np.issubdtype)
def _issubdtype(ctx: Context, first: Static, second: Static) -> Value:
    return boolean(bool(np.issubdtype(as_dtype(ctx, first), second.obj)))


@handles(np.can_cast)
def _can_cast(ctx: Context, from_: Value, to: Value, casting: Static = _SAFE) -> Value:
    return boolean(bool(np.can_cast(as_dtype(ctx, from_), as_dtype(ctx, to), casting.obj)))


@handles(np.finfo)
def _finfo(ctx: Context, dtype: Value) -> Value:
    return _limits(ctx, np.finfo, dtype)


@handles(np.iinfo)
def _iinfo(ctx: Context, dtype: Value) -> Value:
    return _limits(ctx, np.iinfo, dtype)


def _limits(ctx: Context, function: Callable[[str], object], dtype: Value) -> Value:
    try:
        return Static(function(as_dtype(ctx, dtype)))
    except ValueError as error:
        ctx.fail_like(error)
