"""The NumPy functions that make arrays and views, on which the library builds the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from offloom.frontend.python import (
    arrays,
    boxing,
    indexing,
    lists,
    mixtures,
    numbers,
    positions,
    ufuncs,
)
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_dtype, as_extents, as_shape
from offloom.frontend.python.flow import by_case, choose, scalar_by_case
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.python_numbers import checked
from offloom.frontend.python.reductions import axes_of, one_axis
from offloom.frontend.python.values import (
    NONE,
    PY_BOOL,
    PY_INT,
    Array,
    Arraylike,
    Deferred,
    Items,
    Lazy,
    Range,
    Scalar,
    Slice,
    Static,
    Value,
    boolean,
    cases_of,
    constant,
    integer,
    integers,
    is_number,
    numpy_scalar,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Expr
from offloom.ir.types import INDEX
from offloom.library import intrinsics

_FIRST, _SECOND = integer(0), integer(1)
_C, _K, _TRUE = Static("C"), Static("K"), boolean(True)


def _order(ctx: Context, order: Value, ndim: int, like: Arraylike | None = None) -> arrays.Order:
    if like is not None and order == _K:
        return arrays.order_of(like.ranks) if len(like.shape) == ndim else arrays.row_major(ndim)
    if order not in (_C, Static("F")):
        ctx.refuse("this order is not supported", "Use 'C' or 'F'.")
    return arrays.row_major(ndim)[:: 1 if order == _C else -1]


# --- New arrays ---


def _new(ctx: Context, shape: Value, dtype: Value, order: Value, zeroed: bool) -> Value:
    def make_one(shape: Value, dtype: Value) -> Value:
        extents = as_shape(ctx, shape)
        name = "float64" if dtype == NONE else as_dtype(ctx, dtype)
        return arrays.allocate(ctx, name, extents, _order(ctx, order, len(extents)), zeroed)

    if is_number(shape):
        shape = Items((shape,))
    return by_case(ctx, make_one, shape, dtype)


@handles(np.empty, np.ndarray, mixtures=True)
def _empty(ctx: Context, shape: Value, dtype: Value = NONE, order: Value = _C) -> Value:
    return _new(ctx, shape, dtype, order, zeroed=False)


@handles(np.zeros, mixtures=True)
def _zeros(ctx: Context, shape: Value, dtype: Value = NONE, order: Value = _C) -> Value:
    return _new(ctx, shape, dtype, order, zeroed=True)


def _like(ctx: Context, a: Value, dtype: Value, order: Value, shape: Value, zeroed: bool) -> Value:
    like = ufuncs.as_array(ctx, a)
    extents = like.shape if shape == NONE else as_shape(ctx, shape)
    name = like.dtype if dtype == NONE else as_dtype(ctx, dtype)
    return arrays.allocate(ctx, name, extents, _order(ctx, order, len(extents), like), zeroed)


@handles(np.empty_like)
def _empty_like(
    ctx: Context, prototype: Value, dtype: Value = NONE, order: Value = _K, *, shape: Value = NONE
) -> Value:
    return _like(ctx, prototype, dtype, order, shape, zeroed=False)


@handles(np.zeros_like)
def _zeros_like(
    ctx: Context, a: Value, dtype: Value = NONE, order: Value = _K, *, shape: Value = NONE
) -> Value:
    return _like(ctx, a, dtype, order, shape, zeroed=True)


@handles(intrinsics.empty_laid_out_as)
def _empty_laid_out_as(ctx: Context, models: Items, shape: Value, dtype: Value) -> Value:
    order = arrays.order_of(*(ufuncs.as_array(ctx, model).ranks for model in models.items))
    return arrays.allocate(ctx, as_dtype(ctx, dtype), as_shape(ctx, shape), order)


@handles(np.array)
def _array(
    ctx: Context, object: Value, dtype: Value = NONE, *, copy: Value = _TRUE, order: Value = _K
) -> Value:
    name = None if dtype == NONE else as_dtype(ctx, dtype)
    if not isinstance(object, Array | Lazy):
        if isinstance(object, Scalar) and name and not object.kind.python:
            object = mixtures.cast(object, name)
        made = lists.to_array(ctx, object, name)
        return made if order in (_C, _K) else _array(ctx, made, order=order)
    wanted = _order(ctx, order, len(object.shape), object)
    source = arrays.converted(object, name or object.dtype)
    if isinstance(source, Lazy):
        return source if order == _K and source.shape else arrays.copy(ctx, source, wanted)
    if copy != NONE and numbers.known_flag(ctx, copy, "copy"):
        return arrays.copy(ctx, source, wanted)
    if order == _K:
        return source
    return _if_contiguous(ctx, source, wanted)


def _if_contiguous(ctx: Context, array: Array, order: arrays.Order) -> Value:
    """The array itself if it is contiguous in this order, else a copy that is."""
    if arrays.is_dense(ctx, array, order):
        return array
    shape = arrays.stored_shape(array.dtype, array.shape, order)
    strides = arrays.strides_of(array)
    steps = zip(order, make.dense_strides(shape), strict=False)
    tight = (
        make.any_of(make.equal(array.shape[a], ONE), make.equal(strides[a], s)) for a, s in steps
    )
    empty = (make.equal(extent, ZERO) for extent in array.shape)

    def itself() -> Value:
        stored = arrays.reinterpret(ctx, array, tuple(array.shape[axis] for axis in order))
        return arrays.transpose(stored, [order.index(axis) for axis in range(len(order))])

    contiguous = make.any_of(make.all_of(*tight), *empty)
    return choose(ctx, contiguous, itself, lambda: arrays.copy(ctx, array, order))


@handles(np.asarray, np.asanyarray)
def _asarray(ctx: Context, a: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    return _array(ctx, a, dtype, copy=NONE, order=_K if order == NONE else order)


@handles(intrinsics.stored)
def _stored(ctx: Context, a: Value) -> Value:
    return arrays.stored(ctx, ufuncs.as_array(ctx, a))


@handles(intrinsics.fill, mixtures=True)
def _fill(ctx: Context, array: Array, value: Value) -> Value:
    def convert(case: Value) -> Value:
        unchecked = isinstance(case, Scalar) and case.kind != PY_INT
        return mixtures.cast(case, array.dtype) if isinstance(case, Scalar) and unchecked else case

    ufuncs.assign(ctx, array, by_case(ctx, convert, value))
    return array


@handles(intrinsics.counting)
def _counting(ctx: Context, start: Value, stop: Value, step: Value) -> Value:
    first, stride, length = positions.of_range(ctx, Range((start, stop, step)))

    def element(at: Sequence[Expr]) -> Scalar:
        return mixtures.cast(integer(make.add(first, make.mul(at[0], stride))), "int64")

    return Lazy("int64", (length,), (0,), element)


@handles(intrinsics.rolled)
def _rolled(ctx: Context, array: Arraylike, axis: Value, shift: Value) -> Value:
    number = one_axis(ctx, axis, len(array.shape))
    length, moved = array.shape[number], ctx.freeze(numbers.as_index(ctx, shift))
    is_backward = ctx.oracle.proves(make.less(moved, ZERO))

    def element(at: Sequence[Expr]) -> Scalar:
        place = make.sub(at[number], moved)
        if is_backward:
            place = make.select(make.less(place, length), place, make.sub(place, length))
        else:
            place = make.select(make.less(place, ZERO), make.add(place, length), place)
        return arrays.element(array, [*at[:number], ctx.freeze(place), *at[number + 1 :]])

    return Lazy(array.dtype, array.shape, array.ranks, element)


@handles(np.where, mixtures=True)
def _where(ctx: Context, condition: Value, x: Value = NONE, y: Value = NONE, /) -> Value:
    if x == y == NONE:
        return ctx.call(Static(np.nonzero), condition)
    test, *sides = (ufuncs.as_data(ctx, value) for value in (condition, x, y))
    options = [[ufuncs.kind_of(case) for _, case in cases_of(side)] for side in sides]
    dtypes = {mixtures.promote((a, b)) for a in options[0] for b in options[1]}
    numeric = all(
        isinstance(c, Scalar)
        for v in (test, *sides)
        if len(cases_of(v)) > 1
        for _, c in cases_of(v)
    )
    if len(dtypes) > 1 or not numeric:
        return by_case(ctx, lambda *cases: _where(ctx, *cases), test, *sides)
    (dtype,) = dtypes

    def converted(value: Value, dtype: str) -> Value:
        if isinstance(value, Array | Lazy):
            return arrays.converted(value, dtype)
        return scalar_by_case(
            ctx, lambda case: mixtures.cast(numbers.as_scalar(ctx, case), dtype), value
        )

    def kernel(test: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        pairs = zip(then.parts, otherwise.parts, strict=True)
        chosen = test.expr if len(then.parts) == 1 else ctx.share(test.expr)
        return numpy_scalar(dtype, *(make.select(chosen, *pair) for pair in pairs))

    operands = (converted(test, "bool"), *(converted(side, dtype) for side in sides))
    result = ufuncs.mapped(ctx, dtype, kernel, *operands)
    return ufuncs.as_array(ctx, result)


# --- Views ---


@handles(np.transpose)
def _transpose(ctx: Context, a: Value, axes: Value = NONE) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, a))
    order = axes_of(ctx, axes, len(array.shape))
    if len(order) != len(array.shape):
        ctx.fail(ValueError, "axes don't match array")
    return arrays.transpose(array, order[::-1] if axes == NONE else order)


@handles(np.moveaxis)
def _moveaxis(ctx: Context, a: Value, source: Value, destination: Value) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, a))
    ndim = len(array.shape)
    moved, places = axes_of(ctx, source, ndim), axes_of(ctx, destination, ndim)
    if len(moved) != len(places):
        ctx.fail(ValueError, "source and destination must have the same number of elements")
    order = [axis for axis in range(ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return arrays.transpose(array, order)


@handles(np.swapaxes)
def _swapaxes(ctx: Context, a: Value, axis1: Value, axis2: Value) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, a))
    first, second = (one_axis(ctx, axis, len(array.shape)) for axis in (axis1, axis2))
    order = list(range(len(array.shape)))
    order[first], order[second] = second, first
    return arrays.transpose(array, order)


@handles(np.diagonal)
def _diagonal(
    ctx: Context, a: Value, offset: Value = _FIRST, axis1: Value = _FIRST, axis2: Value = _SECOND
) -> Value:
    if len(ufuncs.as_array(ctx, a).shape) < 2:
        ctx.fail(ValueError, "diag requires an array of at least two dimensions")
    moved, above = (
        _moveaxis(ctx, a, Items((axis1, axis2)), constant((-2, -1))),
        numbers.as_index(ctx, offset),
    )
    starts = (make.op("max", distance, ZERO) for distance in (make.sub(ZERO, above), above))
    cuts = (Slice((integer(start), NONE, NONE)) for start in starts)
    array = indexing.get(ctx, moved, Items((Static(Ellipsis), *cuts)))
    assert isinstance(array, Array)
    *outer, down, across = arrays.strides_of(array)
    shape = (*array.shape[:-2], ctx.minimum(*array.shape[-2:]))
    return _read_only_view(ctx, array, shape, (*outer, make.add(down, across)))


def _read_only_view(
    ctx: Context, array: Array, shape: arrays.Shape, strides: arrays.Shape
) -> Array:
    return replace(arrays.restrided(ctx, array, shape, strides), writeable=False)


@handles(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(ctx: Context, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, x))
    window, axes = as_shape(ctx, window_shape), axes_of(ctx, axis, len(array.shape))
    if len(window) != len(axes):
        ctx.fail(ValueError, "window_shape must have one length for each axis")
    shape, strides = list(array.shape), arrays.strides_of(array)
    for number, length in zip(axes, window, strict=True):
        if not ctx.oracle.expects(fits := make.at_most(length, shape[number])):
            ctx.check(fits, ValueError, "window shape cannot be larger than input array shape")
        shape[number] = ctx.freeze(make.add(make.sub(shape[number], length), ONE))
    return _read_only_view(ctx, array, (*shape, *window), (*strides, *(strides[n] for n in axes)))


@handles(np.broadcast_to)
def _broadcast_to(ctx: Context, array: Value, shape: Value) -> Value:
    source = arrays.stored(ctx, ufuncs.as_array(ctx, array))
    return replace(
        arrays.stored(ctx, arrays.broadcast_into(ctx, source, as_shape(ctx, shape))),
        writeable=False,
    )


@handles(np.broadcast_shapes)
def _broadcast_shapes(ctx: Context, *shapes: Value) -> Value:
    return integers(arrays.common_shape(ctx, [(), *(as_shape(ctx, shape) for shape in shapes)]))


@handles(np.real)
def _real(ctx: Context, val: Value) -> Value:
    return ufuncs.component(ctx, val, 0)


@handles(np.imag)
def _imag(ctx: Context, val: Value) -> Value:
    return ufuncs.component(ctx, val, 1)


@handles(np.reshape)
def _reshape(ctx: Context, a: Value, shape: Value, order: Value = _C) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, a))
    extents = _resolved_shape(ctx, array.shape, as_extents(ctx, shape))
    if _order(ctx, order, 2) != (0, 1):
        flipped = _reshape(ctx, _transpose(ctx, array), integers(extents[::-1]))
        return _transpose(ctx, flipped)
    if arrays.is_dense(ctx, array, arrays.row_major(len(array.shape))):
        return arrays.reinterpret(ctx, array, extents)
    moving = [axis for axis, extent in enumerate(array.shape) if extent != ONE]
    wanted = [extent for extent in extents if extent != ONE]
    if len(moving) == len(wanted) and ctx.oracle.proves(
        make.all_of(*(make.equal(array.shape[a], n) for a, n in zip(moving, wanted, strict=True)))
    ):
        own = iter(array.axes[axis] for axis in moving)
        axes = tuple((None, ZERO) if extent == ONE else next(own) for extent in extents)
        return replace(array, shape=extents, axes=axes)
    # Whether this is a view or a copy depends on the strides, so NumPy decides.
    call = Deferred((Static(np.reshape), array, integers(extents)))
    result = boxing.array_from_numpy(ctx, call, array.dtype, extents, view_of=array)
    if array.writeable or not isinstance(result, Array):
        return result
    (is_view,) = boxing.call_python(
        ctx, Deferred((Static(np.may_share_memory), array, result)), [PY_BOOL]
    )
    copied = replace(result, writeable=True)
    return choose(ctx, numbers.as_scalar(ctx, is_view).expr, lambda: result, lambda: copied)


def _resolved_shape(ctx: Context, old: arrays.Shape, new: arrays.Shape) -> arrays.Shape:
    """Works out the extent that is given as negative."""
    free = [ctx.settled(make.less(extent, ZERO)) for extent in new]
    known: Expr = ONE
    for is_free, extent in zip(free, new, strict=True):
        known = ctx.freeze(checked(ctx, "mul", known, make.select(is_free, ONE, extent)))
    size = ctx.freeze(make.product(old))
    count = reduce(make.add, (make.cast(is_free, INDEX) for is_free in free), ZERO)
    divides = make.equal(make.op("mod", size, known), ZERO) if known != ONE else make.TRUE
    solvable = make.all_of(make.equal(count, ONE), make.less(ZERO, known), divides)
    valid = make.select(make.equal(count, ZERO), make.equal(size, known), solvable)
    ctx.check(valid, ValueError, "cannot reshape array of shape {} into shape {}", old, new)
    rest = make.op("floordiv", size, known)
    return tuple(ctx.freeze(make.select(f, rest, n)) for f, n in zip(free, new, strict=True))
