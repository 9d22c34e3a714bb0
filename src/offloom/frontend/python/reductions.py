"""`ufunc.reduce`, on which sums, extremes and products of arrays are built."""

from __future__ import annotations

import math

import numpy as np

from offloom.frontend.python import arrays, boxing, kernels, masks, numbers, selections, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_dtype
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.values import (
    NONE,
    Arraylike,
    Deferred,
    Items,
    Scalar,
    Static,
    Value,
    boolean,
    constant,
    element_type,
    integer,
    is_complex,
    numpy_scalar,
)
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.library import intrinsics

_FALSE, _FIRST_AXIS = boolean(False), integer(0)


def one_axis(ctx: Context, axis: Value, ndim: int) -> int:
    number = numbers.known_int(ctx, axis, "an axis")
    if not -ndim <= number < ndim:
        ctx.fail(np.exceptions.AxisError, f"axis {number} is out of bounds for dimension {ndim}")
    return number % ndim


def axes_of(ctx: Context, axis: Value, ndim: int) -> tuple[int, ...]:
    if axis == NONE:
        return tuple(range(ndim))
    axes = tuple(
        one_axis(ctx, a, ndim) for a in (axis.items if isinstance(axis, Items) else [axis])
    )
    if len(set(axes)) < len(axes):
        ctx.fail(ValueError, "duplicate value in 'axis'")
    return axes


@handles(intrinsics.axes_of)
def _axes_of(ctx: Context, axis: Value, ndim: Value) -> Value:
    return constant(axes_of(ctx, axis, numbers.known_int(ctx, ndim, "a rank")))


def _identity(ctx: Context, ufunc: np.ufunc, dtype: str) -> Scalar:
    type, name = element_type(dtype), ufunc.__name__
    if name in ("maximum", "minimum") and not is_complex(dtype):
        low, high = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
        return numpy_scalar(dtype, make.const(low if name == "maximum" else high, type))
    if ufunc.identity is None:
        ctx.refuse(f"np.{name}.reduce of {dtype} is not supported", "Write it as a loop.")
    return cast(numbers.as_scalar(ctx, constant(ufunc.identity)), dtype)


def _neutral(ctx: Context, ufunc: np.ufunc, dtype: str) -> Scalar | None:
    """A term that changes no total at all, wherever it comes."""
    type = element_type(dtype)
    if type.is_float and ufunc is np.add:
        return numpy_scalar(dtype, *[make.const(-0.0, type)] * (1 + is_complex(dtype)))
    if ufunc in (np.maximum, np.minimum) or (not type.is_float and ufunc not in (np.gcd, np.lcm)):
        return _identity(ctx, ufunc, dtype)
    return None


@handles(intrinsics.reduce)
def reduce(
    ctx: Context,
    function: Static,
    array: Value,
    axis: Value = _FIRST_AXIS,
    dtype: Value = NONE,
    keepdims: Value = _FALSE,
    initial: Value = NONE,
) -> Value:
    ufunc, source = function.obj, ufuncs.as_array(ctx, array)
    if not source.shape and not isinstance(axis, Items):
        axis = NONE if axis in (_FIRST_AXIS, integer(-1)) else axis
    axes = axes_of(ctx, axis, len(source.shape))
    wanted = None if dtype == NONE else as_dtype(ctx, dtype)
    try:
        result = ufunc.reduce(np.zeros(1, source.dtype), dtype=wanted).dtype.name
    except TypeError as error:
        ctx.fail_like(error)
    start = _identity(ctx, ufunc, result)
    if initial != NONE:
        start = numbers.frozen(ctx, numbers.for_element(ctx, initial, result))
    elif ufunc.identity is None:
        filled = make.all_of(*(make.less(make.ZERO, source.shape[a]) for a in axes))
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        ctx.check(filled, ValueError, message)
    keep = numbers.known_flag(ctx, keepdims, "keepdims")
    kept = [a for a in range(len(source.shape)) if keep or a not in axes]
    shape = tuple(make.ONE if a in axes else n for a, n in enumerate(source.shape))
    if ctx.options.exact and element_type(result).is_float and ufunc.identity is not None:
        options = (constant(axes), Static(np.dtype(result)), NONE, boolean(keep), start)
        call = Deferred((Static(ufunc.reduce), source, *options))
        return boxing.array_from_numpy(ctx, call, result, tuple(shape[a] for a in kept))
    source = arrays.converted(source, result)
    selection, neutral = selections.behind(ctx, source), _neutral(ctx, ufunc, result)
    if selection and neutral and selection.axis in axes:
        source = masks.filled(ctx, selection, neutral)
        places = selection.compacted(arrays.row_major(len(source.shape)), selection.axis)
        axes = tuple({*selection.covered, *(places[axis] for axis in axes)})
        kept = [places[axis] for axis in kept]
    reduction = _Reduction(ctx, ufunc.__name__, source, axes, start)
    if not kept:
        return numbers.frozen(ctx, reduction.of_one([make.ZERO] * len(source.shape)))
    return reduction.of_all(kept)


class _Reduction:
    def __init__(
        self, ctx: Context, name: str, source: Arraylike, axes: tuple[int, ...], start: Scalar
    ) -> None:
        self.ctx, self.name, self.source, self.axes, self.start = ctx, name, source, axes, start
        self.order = arrays.order_of(source.ranks)

    def _combine(self, total: Scalar, indices: list[Expr]) -> Scalar:
        term = arrays.element(self.source, indices)
        return kernels.apply(self.ctx, self.name, total.dtype, total, term)

    def of_one(self, outer: list[Expr]) -> Scalar:
        """Reduces the elements whose other indices are `outer`."""
        ctx = self.ctx
        variables = [ctx.mutable(part, "total") for part in self.start.parts]
        total = numpy_scalar(self.start.dtype, *variables)
        inner = tuple(axis for axis in self.order if axis in self.axes)
        with arrays.each_index(ctx, self.source.shape, inner) as at:
            indices = [at[a] if a in self.axes else index for a, index in enumerate(outer)]
            if self.name == "add" and total.expr.type.is_float:
                terms = arrays.element(self.source, indices).parts
                parts = [
                    make.op("accumulate", *pair) for pair in zip(variables, terms, strict=True)
                ]
            else:
                parts = list(self._combine(total, indices).parts)
                parts = parts if len(parts) == 1 else [ctx.freeze(part) for part in parts]
            for variable, part in zip(variables, parts, strict=True):
                ctx.assign(variable, part)
        return total

    def of_all(self, kept: list[int]) -> Value:
        """Loops in the order of the source's memory, as NumPy does."""
        ctx, shape = self.ctx, self.source.shape
        result_shape = [make.ONE if axis in self.axes else shape[axis] for axis in kept]
        result_order = tuple(kept.index(axis) for axis in self.order if axis in kept)
        result = arrays.allocate(ctx, self.start.dtype, result_shape, result_order)
        moving = [axis for axis in self.order if shape[axis] != make.ONE]
        # Axes outside all the reduced ones go first, so each starts its own part of the result.
        leading = moving[
            : min((moving.index(a) for a in self.axes if a in moving), default=len(moving))
        ]
        if not moving or moving[-1] in self.axes:
            leading = [axis for axis in moving if axis not in self.axes]
        rest = tuple(axis for axis in moving if axis not in leading)

        def place(indices: list[Expr]) -> list[Expr]:
            return [make.ZERO if axis in self.axes else indices[axis] for axis in kept]

        with arrays.each_index(ctx, shape, tuple(leading)) as outer:
            if set(rest) <= set(self.axes):
                arrays.put(ctx, result, place(outer), self.of_one(outer))
            else:
                with arrays.each_index(
                    ctx, shape, tuple(a for a in rest if a not in self.axes)
                ) as at:
                    arrays.put(ctx, result, place(list(map(make.add, outer, at))), self.start)
                with arrays.each_index(ctx, shape, rest) as at:
                    indices = list(map(make.add, outer, at))
                    total = arrays.element(result, place(indices))
                    arrays.put(ctx, result, place(indices), self._combine(total, indices))
        return result
