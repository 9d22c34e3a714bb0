"""Indexing with one boolean mask. `selections.py` says how compaction is avoided."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from offloom.frontend.python import arrays, selections, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.selections import Mask, Selection
from offloom.frontend.python.values import Array, Arraylike, Lazy, Scalar, numpy_scalar
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Expr, If, Let, Op, Var
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import rewrite, rewrite_body
from offloom.ir.types import I64, INDEX, U8
from offloom.support.boundary import LARGEST_EXTENT

_BLOCK = 64

Visitor = Callable[[Sequence[Expr], Expr], None]


def counted(ctx: Context, flags: Arraylike) -> Mask:
    """The same mask as before, if it is the same formula of arrays that have not changed."""
    key = _formula(flags)
    mask: Mask | None = ctx.known.find((Mask, key), ctx.loop_depth)
    if mask is None:
        stored, total = arrays.stored(ctx, flags), ctx.mutable(ZERO, "count")
        with arrays.each_index(ctx, stored.shape, arrays.order_of(stored.ranks)) as at:
            ctx.assign(total, make.add(total, make.cast(arrays.element(stored, at).expr, INDEX)))
        mask = Mask(stored, count := ctx.let(total, "count"))
        ctx.oracle.bound(count, 0, LARGEST_EXTENT)
        ctx.known.keep((Mask, key), mask, (flags, stored), ctx.loop_depth)
    return mask


def _formula(value: Arraylike | Scalar) -> Hashable:
    if not isinstance(value, Lazy):
        return value
    return value.name or object(), value.dtype, value.shape, *map(_formula, value.operands)


def get(ctx: Context, selection: Selection) -> Array:
    """A vector's first selection is compacted directly. Later ones share a list of places."""
    source, mask, _ = selection
    is_whole = len(source.shape) == len(mask.flags.shape)
    if is_whole and (len(source.shape) > 1 or not ctx.known.find(mask, ctx.loop_depth)):
        result = _compact(ctx, mask, source)
        ctx.known.keep(mask, True, (), ctx.loop_depth)
    else:
        places = _places(ctx, mask)

        def element(at: Sequence[Expr]) -> Scalar:
            found = (arrays.element(line, [at[selection.axis]]).expr for line in places)
            indices = tuple(ctx.freeze(make.cast(index, INDEX)) for index in found)
            return arrays.element(source, selection.expanded(tuple(at), indices))

        # As in NumPy, the selected axis is outermost in memory.
        ranks = selection.compacted(arrays.row_major(len(source.shape)), -1)
        result = arrays.copy(ctx, Lazy(source.dtype, selection.shape, ranks, element))
    selections.remember(ctx, result, selection)
    return result


def _places(ctx: Context, mask: Mask) -> list[Array]:
    """For each axis of the mask, the indices at which it is true."""

    def along(axis: int) -> Lazy:
        shape, ranks = mask.flags.shape, mask.flags.ranks
        return Lazy(
            "int64", shape, ranks, lambda at: numpy_scalar("int64", make.cast(at[axis], I64))
        )

    places: list[Array] | None = ctx.known.find((_places, mask), ctx.loop_depth)
    if places is None:
        places = [_compact(ctx, mask, along(axis)) for axis in range(len(mask.flags.shape))]
        ctx.known.keep((_places, mask), places, (), ctx.loop_depth)
    return places


def _compact(ctx: Context, mask: Mask, source: Arraylike) -> Array:
    # One place to spare lets every element be stored, so that there is no branch to mispredict.
    out = arrays.allocate(ctx, source.dtype, (make.add(mask.count, ONE),))

    def copy(at: Sequence[Expr], place: Expr) -> None:
        arrays.put(ctx, out, (place,), arrays.element(source, at))

    if not ctx.plain_loops and mask.flags.shape:
        _in_blocks(ctx, mask, copy)
    else:
        # On a device each place must be written once, since the order is free.
        _in_order(ctx, mask, copy)
    return replace(out, shape=(mask.count,))


def _in_order(ctx: Context, mask: Mask, visit: Visitor) -> None:
    """Visits the mask's true elements, each with the number of those before it."""
    flags, taken = mask.flags, ctx.mutable(ZERO, "taken")
    with arrays.each_index(ctx, flags.shape, arrays.row_major(len(flags.shape))) as at:
        chosen = ctx.freeze(arrays.element(flags, at).expr)
        with ctx.nested() as body:
            visit(at, ctx.let(taken))
            ctx.assign(taken, make.add(taken, ONE))
        # The count limits the place, in case another thread has changed the mask meanwhile.
        has_room = make.TRUE if ctx.gpu else make.less(taken, mask.count)
        ctx.emit(If(make.all_of(chosen, has_room), tuple(body), (), ctx.span))


def _in_blocks(ctx: Context, mask: Mask, visit: Visitor) -> None:
    """Like `_in_order`, but it may visit false elements too, with the next true one's number.

    Most masks have long runs, so a block is skipped or taken whole where it can be.
    """
    flags, taken, size = mask.flags, ctx.mutable(ZERO, "taken"), make.const(_BLOCK)
    *outer, length = flags.shape
    with (
        arrays.each_index(ctx, outer, arrays.row_major(len(outer))) as row,
        ctx.loop(make.pieces(length, size), "block") as block,
    ):
        first = ctx.let(make.mul(block, size), "first")
        count = ctx.let(make.op("min", size, make.sub(length, first)), "count")

        def flag(lane: Expr) -> Expr:
            return make.cast(arrays.element(flags, [*row, make.add(first, lane)]).expr, U8)

        some, before = ctx.mutable(make.const(1, U8), "some"), ctx.let(taken)
        with ctx.nested() as counting:
            ctx.assign(some, make.const(0, U8))
            with ctx.loop(size) as lane:
                ctx.assign(some, make.add(some, flag(lane)))
        ctx.emit(If(make.equal(count, size), tuple(counting), (), ctx.span))
        with ctx.nested() as whole:
            with ctx.loop(size) as lane:
                visit([*row, make.add(first, lane)], make.add(before, lane))
            ctx.assign(taken, make.add(before, size))
        with (
            ctx.nested() as part,
            ctx.loop(make.select(make.equal(some, make.const(0, U8)), ZERO, count)) as lane,
        ):
            chosen = ctx.freeze(flag(lane))
            visit([*row, make.add(first, lane)], ctx.let(make.op("min", taken, mask.count)))
            ctx.assign(taken, make.add(taken, make.cast(chosen, INDEX)))
        has_room = make.at_most(make.add(before, size), mask.count)
        is_whole = make.all_of(make.equal(some, make.const(_BLOCK, U8)), has_room)
        ctx.emit(If(is_whole, tuple(whole), tuple(part), ctx.span))


def put(ctx: Context, selection: Selection, values: Arraylike) -> None:
    """The values have the selection's shape and dtype."""
    target, mask, _ = selection
    assert isinstance(target, Array)
    # Writing the other elements back must not undo a write by another thread, or to their memory.
    is_alone = not ctx.is_unordered and all(len(pair) > 1 for pair in ctx.inputs.overlapping())
    if is_alone and (source := selections.spread(ctx, values, selection)):
        ufuncs.overwrite(ctx, target, filled(ctx, selection._replace(source=source), target))
        return
    values = arrays.apart_from(ctx, values, target)
    rest = tuple(a for a in arrays.order_of(target.ranks) if a not in selection.covered)

    def copy(at: Sequence[Expr], place: Expr) -> None:
        with arrays.each_index(ctx, target.shape, rest) as indices:
            value = arrays.element(values, selection.compacted(tuple(indices), place))
            indices[selection.axis : selection.covered.stop] = at
            arrays.put(ctx, target, indices, value)

    flags = arrays.apart_from(ctx, mask.flags, target)
    _in_order(ctx, replace(mask, flags=flags), copy)


def filled(ctx: Context, selection: Selection, otherwise: Array | Scalar) -> Lazy:
    """The source where the mask is true. Its other elements raise no error."""
    source, mask, axis = selection
    moves = (*[(None, ZERO)] * axis, *mask.flags.axes)
    moves += ((None, ZERO),) * (len(source.shape) - len(moves))
    flags = replace(mask.flags, shape=source.shape, axes=moves)

    def element(at: Sequence[Expr]) -> Scalar:
        chosen = ctx.freeze(arrays.element(flags, at).expr)
        parts = _only_if(ctx, chosen, lambda: arrays.element(source, at).parts)
        others = otherwise if isinstance(otherwise, Scalar) else arrays.element(otherwise, at)
        pairs = zip(parts, others.parts, strict=True)
        return numpy_scalar(source.dtype, *(make.select(chosen, *pair) for pair in pairs))

    return Lazy(source.dtype, source.shape, source.ranks, element)


def _only_if(ctx: Context, wanted: Expr, compute: Callable[[], Sequence[Expr]]) -> Sequence[Expr]:
    """Values that matter only if they are wanted. Unless they may fail, there is no branch."""

    def tamed(node: Any) -> Any:
        # Outside their domains, which is often what a mask excludes, these are very slow.
        if type(node) is Op and node.type.is_float and node.name in (*ROUNDED_FUNCTIONS, "pow"):
            harmless = make.select(wanted, node.args[0], make.const(1, node.type))
            return make.op(node.name, harmless, *node.args[1:])
        return node

    with ctx.nested() as body:
        parts = compute()
        if is_pure := all(isinstance(stmt, Let) for stmt in body):
            results: Sequence[Expr] = [rewrite(part, tamed) for part in parts]
        else:
            results = variables = [Var("chosen", part.type, mutable=True) for part in parts]
            for variable, part in zip(variables, parts, strict=True):
                ctx.assign(variable, part)
    if is_pure:
        ctx.emit(*rewrite_body(tuple(body), tamed))
    else:
        ctx.emit(*(Let(variable, None, ctx.span) for variable in variables))
        ctx.emit(If(wanted, tuple(body), (), ctx.span))
    return results
