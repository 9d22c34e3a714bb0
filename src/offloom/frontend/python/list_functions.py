"""Making lists and tuples, from iterables and comprehensions."""

from __future__ import annotations

import ast
from dataclasses import replace

from offloom.frontend.python import (
    arrays,
    flow,
    iteration,
    lists,
    statements,
)
from offloom.frontend.python.assignments import bind
from offloom.frontend.python.context import Context, Unreachable
from offloom.frontend.python.expressions import evaluate
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.inputs import LONGEST_SEQUENCE
from offloom.frontend.python.slots import predates
from offloom.frontend.python.values import (
    NONE,
    Generator,
    Items,
    List,
    Mixed,
    Product,
    Static,
    Stream,
    Value,
    integer,
    is_number,
)
from offloom.ir import make
from offloom.ir.nodes import Expr, Var, next_serial
from offloom.ir.types import INDEX
from offloom.library import creation, intrinsics, sequences

LONGEST_KNOWN_LIST = 16
"""A comprehension up to this constant length is unrolled, so it may hold anything."""

_ZERO, _EMPTY = integer(0), Items(())


def _simple_stream(ctx: Context, source: Value) -> Stream | None:
    """The items by position, unless a generator filters them or has several loops."""
    if isinstance(source, Product):
        return None
    if not isinstance(source, Generator):
        return iteration.as_stream(ctx, source)
    (first, *others), node = source.node.generators, source.node
    inner = (
        None
        if others or first.ifs or isinstance(source.source, Mixed)
        else _simple_stream(ctx, source.source)
    )
    if inner is None:
        return None

    def item(at: Expr) -> Value:
        with ctx.in_frame(statements.generator_frame(ctx, source)):
            bind(ctx, first.target, inner.item(at))
            return arrays.settle(ctx, evaluate(ctx, node.elt), "item")

    return replace(inner, item=item)


def _known_items(ctx: Context, stream: Stream | None, longest: int) -> list[Value] | None:
    count = make.integer_of(stream.length) if stream else None
    if stream is None or count is None or (count > longest and stream.unrolled is None):
        return None
    items: list[Value] = []
    iteration.unroll(ctx, stream, count, items.append)
    return items


@handles(tuple)
def _tuple(ctx: Context, iterable: Value = _EMPTY, /) -> Value:
    if isinstance(iterable, Items):
        return Items(iterable.items)
    items = _known_items(ctx, _simple_stream(ctx, iterable), LONGEST_SEQUENCE)
    if items is None:
        ctx.refuse(
            "the length of this tuple is not known when compiling", "Use a list or an array."
        )
    return Items(tuple(items))


def _trial(ctx: Context, stream: Stream) -> Value:
    """An item such as the stream gives. Its code is thrown away."""
    variables = ctx.variables
    ctx.variables = dict(variables)
    try:
        with ctx.repeated(), ctx.within("trial"):
            return stream.item(Var("trial", INDEX))
    except Unreachable:
        return _ZERO
    finally:
        ctx.variables = variables


def _row_shape(ctx: Context, source: Value, stream: Stream | None) -> arrays.Shape:
    """If a comprehension makes a new list for each item, and all of one shape: that shape."""
    if stream is None or stream.unrolled is not None or not isinstance(source, Generator):
        return ()
    if not (depth := _new_levels(source.node.elt)):
        return ()
    mark = next_serial()
    with ctx.nested():
        shape = lists.shape_of(ctx, _trial(ctx, stream))
    return shape if shape and len(shape) <= depth and predates(ctx, shape, mark) else ()


def _new_levels(node: ast.expr) -> int:
    """How deep a nested list is new, so that no other name refers to it and it may be copied."""
    match node:
        case ast.ListComp(item):
            return 1 + _new_levels(item)
        case ast.List(items):
            return 1 + min(map(_new_levels, items), default=0)
        case ast.BinOp(ast.List(), ast.Mult()) | ast.BinOp(_, ast.Mult(), ast.List()):
            return 1
    return 0


@handles(list)
def _list(ctx: Context, iterable: Value = _EMPTY, /) -> Value:
    site, stream = (ctx.path, ctx.span), _simple_stream(ctx, iterable)
    rows = _row_shape(ctx, iterable, stream)
    if not rows and (items := _known_items(ctx, stream, LONGEST_KNOWN_LIST)) is not None:
        return lists.literal(ctx, items, site)
    if stream is None or stream.unrolled is not None:
        return ctx.call(Static(sequences.collected), iterable)
    result = lists.empty(ctx, stream.length, site, rows)

    def fill(carried: flow.Carried) -> None:
        def store(at: Expr) -> Value:
            lists.copy_into(ctx, result, at, stream.item(at))
            return NONE

        iteration.run(ctx, replace(stream, item=store), carried, lambda _: None)

    flow.carrying(ctx, "list", frozenset(), frozenset(), fill)
    return result


@handles(intrinsics.table)
def _table(ctx: Context, generator: Generator) -> Value:
    """A list cannot hold rows, so those go straight into an array."""
    stream = _simple_stream(ctx, generator)
    if stream is None or make.integer_of(stream.length) is not None:
        return _list(ctx, generator)
    if is_number(_trial(ctx, stream)) or _row_shape(ctx, generator, stream):
        return _list(ctx, generator)
    return ctx.call(Static(creation.from_rows), stream, integer(stream.length))


@handles(list.append, mixtures=True)
def _append(ctx: Context, items: Value, value: Value, /) -> Value:
    return flow.by_case(ctx, lambda case: lists.append(ctx, case, value), items)


@handles(list.pop)
def _pop(ctx: Context, items: List | Items, /) -> Value:
    return lists.pop(ctx, items)
