"""Arrays: memory, views, loops over elements, and broadcasting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from offloom.frontend.python import selections
from offloom.frontend.python.context import Context
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.values import (
    Array,
    Arraylike,
    Compound,
    Lazy,
    Mixed,
    Ranks,
    Scalar,
    Value,
    element_type,
    is_complex,
    numpy_scalar,
    with_items,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Alloc, ArrayVar, Expr, Extent, Load, View
from offloom.ir.types import INDEX, ArrayType

Order = tuple[int, ...]
"""Axes, from the largest stride to the smallest."""
Shape = tuple[Expr, ...]


def whole(base: ArrayVar, dtype: str, stored_shape: Sequence[Expr], order: Order) -> Array:
    """All of `base`, whose axes are those of the result taken in `order`."""
    places = [order.index(axis) for axis in range(len(order))]
    shape = tuple(stored_shape[place] for place in places)
    return Array(base, dtype, shape, (ZERO,) * base.type.ndim, tuple((p, ONE) for p in places))


def row_major(ndim: int) -> Order:
    return tuple(range(ndim))


def order_of(*operands: Ranks) -> Order:
    """The order that NumPy gives the result of operands that have these aligned axes."""
    inner_first: list[int] = []
    for axis in reversed(range(len(operands[0]))):
        place = len(inner_first)
        for earlier in reversed(range(len(inner_first))):
            pairs = [(ranks[axis], ranks[inner_first[earlier]]) for ranks in operands]
            votes = [
                mine > other for mine, other in pairs if mine is not None and other is not None
            ]
            if not all(votes):
                break
            place = earlier if votes else place
        inner_first.insert(place, axis)
    return tuple(reversed(inner_first))


def stored_shape(dtype: str, shape: Sequence[Expr], order: Order) -> Shape:
    return tuple(shape[axis] for axis in order) + (make.const(2),) * is_complex(dtype)


def allocate(
    ctx: Context,
    dtype: str,
    shape: Sequence[Expr],
    order: Order | None = None,
    zeroed: bool = False,
) -> Array:
    order = row_major(len(shape)) if order is None else order
    stored = stored_shape(dtype, shape, order)
    failure, _ = ctx.failure(MemoryError, "there is not enough memory for the array")
    base = _introduce(
        ctx, make.dense_type(element_type(dtype), stored), Alloc(stored, zeroed, failure)
    )
    ctx.allocated.add(base)
    return whole(base, dtype, stored, order)


def _introduce(ctx: Context, type: ArrayType, source: Alloc | View) -> ArrayVar:
    base = ctx.array(type, source, ctx.target_name)
    for axis, extent in enumerate(source.shape):
        ctx.oracle.define(Extent(base, axis), extent)
    return base


def locate(array: Array, indices: Sequence[Expr]) -> list[Expr]:
    place = list(array.origin)
    for (axis, step), index in zip(array.axes, indices, strict=True):
        if axis is not None:
            place[axis] = make.add(place[axis], make.mul(index, step))
    return place


def _places(array: Array, indices: Sequence[Expr]) -> list[tuple[Expr, ...]]:
    place = locate(array, indices)
    if is_complex(array.dtype):
        return [(*place[:-1], ZERO), (*place[:-1], ONE)]
    return [tuple(place)]


def element(source: Arraylike, indices: Sequence[Expr]) -> Scalar:
    """The loads in the result happen wherever it is used, so it must be used at once."""
    if isinstance(source, Lazy):
        operands = [o if isinstance(o, Scalar) else element(o, indices) for o in source.operands]
        return source.formula(*operands) if operands else source.formula(indices)
    return numpy_scalar(source.dtype, *(Load(source.base, at) for at in _places(source, indices)))


def put(ctx: Context, array: Array, indices: Sequence[Expr], value: Scalar) -> None:
    parts = value.parts if len(value.parts) == 1 else tuple(map(ctx.share, value.parts))
    for place, part in zip(_places(array, indices), parts, strict=True):
        ctx.store(array.base, place, part)


@contextmanager
def each_index(ctx: Context, shape: Sequence[Expr], order: Order) -> Iterator[list[Expr]]:
    """Opens a loop for each axis in `order`. The others' indices are zero."""
    indices: list[Expr] = [ZERO] * len(shape)
    with ExitStack() as loops:
        for axis in order:
            indices[axis] = loops.enter_context(ctx.loop(shape[axis]))
        yield indices


def fill(ctx: Context, target: Array, source: Arraylike) -> None:
    """Copies elements one by one. The source must not read what this overwrites."""
    with each_index(ctx, target.shape, order_of(target.ranks)) as indices:
        put(ctx, target, indices, element(source, indices))
    if target.base in ctx.allocated and (selection := selections.behind(ctx, source)):
        selections.remember(ctx, target, selection)


def copy(ctx: Context, source: Arraylike, order: Order | None = None) -> Array:
    result = allocate(ctx, source.dtype, source.shape, order or order_of(source.ranks))
    fill(ctx, result, source)
    return result


def apart_from(ctx: Context, source: Arraylike, target: Array) -> Array:
    """The source in memory that writes to the target cannot change: a copy, if need be."""
    if isinstance(source, Array) and not ctx.may_share(source.base, target.base):
        return source
    return copy(ctx, source)


def stored(ctx: Context, source: Arraylike) -> Array:
    return copy(ctx, source) if isinstance(source, Lazy) else source


def settle(ctx: Context, value: Value, name: str | None = None) -> Value:
    """Stores the pending arrays in a value. Given a name, also shields it from assignments."""
    match value:
        case Lazy():
            return copy(ctx, value)
        case Scalar() if name:
            general = value.general and settle(ctx, value.general, name)
            assert general is None or isinstance(general, Scalar)
            return Scalar(
                value.kind, tuple(ctx.freeze(part, name) for part in value.parts), general
            )
        case Mixed() if name:
            return _settle_cases(ctx, value, name)
    if isinstance(value, Compound):
        return with_items(value, [settle(ctx, item, name) for item in value.items])
    return value


def _settle_cases(ctx: Context, value: Mixed, name: str) -> Mixed:
    frozen: dict[Expr, Expr] = {}

    def once(expr: Expr) -> Expr:
        if expr not in frozen:
            frozen[expr] = ctx.freeze(expr, name)
        return frozen[expr]

    def number(case: Scalar) -> Scalar:
        return Scalar(
            case.kind, tuple(map(once, case.parts)), case.general and number(case.general)
        )

    return Mixed(
        tuple(
            (once(guard), number(case) if isinstance(case, Scalar) else settle(ctx, case, name))
            for guard, case in value.cases
        )
    )


def uniform(value: Scalar, shape: Shape) -> Lazy:
    number = numpy_scalar(value.dtype, *value.parts)
    return Lazy(value.dtype, shape, (None,) * len(shape), lambda same: same, [number])


def converted(source: Arraylike, dtype: str) -> Arraylike:
    if source.dtype == dtype:
        return source
    return Lazy(dtype, source.shape, source.ranks, lambda x: cast(x, dtype), [source], "astype")


def row(array: Array, index: Expr) -> Array:
    origin = locate(array, (index, *[ZERO] * (len(array.shape) - 1)))
    return replace(array, shape=array.shape[1:], origin=tuple(origin), axes=array.axes[1:])


def transpose(array: Array, axes: Sequence[int]) -> Array:
    shape, moved = tuple(array.shape[a] for a in axes), tuple(array.axes[a] for a in axes)
    return replace(array, shape=shape, axes=moved)


def component(array: Array, part: int) -> Array:
    """The real (0) or imaginary (1) parts of a complex array."""
    origin = (*array.origin[:-1], make.const(part))
    return replace(array, dtype=array.base.type.element.label, origin=origin)


# --- Views as IR arrays ---


def strides_of(array: Array) -> Shape:
    return tuple(
        ZERO if axis is None else make.mul(make.stride_of(array.base, axis), step)
        for axis, step in array.axes
    )


def is_dense(ctx: Context, array: Array, order: Order) -> bool:
    """Whether it can be proved contiguous with its axes in this order."""
    moving = [axis for axis in order if array.shape[axis] != ONE]
    expected = array.base.type.ndim - 1 - is_complex(array.dtype)
    for position, axis in reversed(list(enumerate(moving))):
        while expected >= 0 and ctx.oracle.interval(Extent(array.base, expected)) == (1, 1):
            expected -= 1
        if not array.base.type.dense or array.axes[axis] != (expected, ONE):
            return False
        covers = make.equal(array.shape[axis], Extent(array.base, expected))
        if position and not ctx.oracle.proves(covers):
            return False
        expected -= 1
    return True


def descriptor(ctx: Context, array: Array, order: Order | None = None) -> ArrayVar:
    """An IR array that is this view, with its axes in `order`."""
    order = row_major(len(array.shape)) if order is None else order
    shape = stored_shape(array.dtype, array.shape, order)
    base = array.base
    if (
        len(shape) == base.type.ndim
        and [array.axes[axis] for axis in order] == [(place, ONE) for place in range(len(order))]
        and all(start == ZERO for start in array.origin)
        and all(
            ctx.oracle.proves(make.equal(shape[axis], Extent(base, axis)))
            for axis in range(len(order))
        )
    ):
        return base
    if is_dense(ctx, array, order):
        return _dense_view(ctx, array, shape)
    own = strides_of(array)
    return strided(ctx, array, shape[: len(order)], tuple(own[axis] for axis in order))


def strided(ctx: Context, array: Array, shape: Shape, strides: Shape) -> ArrayVar:
    """Any view that starts at the array's first element."""
    if is_complex(array.dtype):
        shape, strides = (*shape, make.const(2)), (*strides, ONE)
    type = ArrayType(array.base.type.element, tuple(map(make.integer_of, strides)), False)
    return _introduce(ctx, type, View(array.base, array.origin, shape, strides))


def restrided(ctx: Context, array: Array, shape: Shape, strides: Shape) -> Array:
    view = whole(strided(ctx, array, shape, strides), array.dtype, shape, row_major(len(shape)))
    return replace(view, writeable=array.writeable)


def _dense_view(ctx: Context, array: Array, shape: Shape) -> ArrayVar:
    view = View(array.base, array.origin, shape, make.dense_strides(shape))
    return _introduce(ctx, make.dense_type(array.base.type.element, shape), view)


def reinterpret(ctx: Context, dense: Array, shape: Shape) -> Array:
    """A row-major array with another shape of the same size."""
    order = row_major(len(shape))
    base = _dense_view(ctx, dense, stored_shape(dense.dtype, shape, order))
    return replace(whole(base, dense.dtype, shape, order), writeable=dense.writeable)


# --- Broadcasting ---


def common_shape(
    ctx: Context, shapes: Sequence[Shape], error: type[Exception] = ValueError
) -> Shape:
    result: list[Expr] = []
    for back in range(1, max(map(len, shapes)) + 1):
        extent: Expr = ONE
        for other in (shape[-back] for shape in shapes if len(shape) >= back):
            extent = _common_extent(ctx, extent, other, shapes, error)
        result.append(extent)
    return tuple(reversed(result))


def _common_extent(
    ctx: Context, first: Expr, second: Expr, shapes: Sequence[Shape], error: type[Exception]
) -> Expr:
    if first == ONE or second == ONE:
        return second if first == ONE else first
    same, first_unit, second_unit = (
        make.equal(*p) for p in ((first, second), (first, ONE), (second, ONE))
    )
    if ctx.oracle.expects(same) or ctx.oracle.expects(second_unit):
        return first
    if ctx.oracle.expects(first_unit):
        return second
    message = "operands could not be broadcast together with shapes" + " {}" * len(shapes)
    ctx.check(make.any_of(same, first_unit, second_unit), error, message, *shapes)
    return ctx.freeze(make.select(first_unit, second, first))


def stretch(ctx: Context, source: Arraylike, shape: Shape) -> Arraylike:
    """Broadcasts to a shape that is known to be compatible."""
    added = len(shape) - len(source.shape)
    steps: list[Expr] = []
    for own, extent in zip(source.shape, shape[added:], strict=True):
        if own == extent or ctx.oracle.proves(make.equal(own, extent)):
            steps.append(ONE)
        elif ctx.oracle.proves(make.equal(own, ONE)):
            steps.append(ZERO)
        else:
            steps.append(ctx.freeze(make.cast(make.op("ne", own, ONE), INDEX)))
    if not added and all(step == ONE for step in steps):
        return replace(source, shape=shape)
    if isinstance(source, Lazy) and source.name == "astype":
        (operand,) = source.operands
        assert not isinstance(operand, Scalar)
        return converted(stretch(ctx, operand, shape), source.dtype)
    # Stored first, or each element would be computed many times.
    array = stored(ctx, source)
    axes = tuple(
        (None, ZERO) if factor == ZERO else (axis, make.mul(step, factor))
        for (axis, step), factor in zip(array.axes, steps, strict=True)
    )
    return replace(array, shape=shape, axes=((None, ZERO),) * added + axes, writeable=False)


def broadcast_into(ctx: Context, source: Arraylike, shape: Shape, trim: bool = False) -> Arraylike:
    """Broadcasts to exactly this shape. With `trim`, leading axes of length 1 may be dropped."""
    message = "could not broadcast input array from shape {} into shape {}"
    own, extra = source.shape, len(source.shape) - len(shape)
    if extra > 0:
        units = (make.equal(extent, ONE) for extent in own[:extra])
        ctx.check(make.all_of(*units) if trim else make.FALSE, ValueError, message, own, shape)
        array = stored(ctx, source)
        source = replace(array, shape=own[extra:], axes=array.axes[extra:])
    for mine, extent in zip(reversed(source.shape), reversed(shape), strict=False):
        same, unit = make.equal(mine, extent), make.equal(mine, ONE)
        if mine != ONE and not (ctx.oracle.expects(same) or ctx.oracle.expects(unit)):
            ctx.check(make.any_of(same, unit), ValueError, message, own, shape)
    return stretch(ctx, source, shape)
