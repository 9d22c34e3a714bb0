"""What `for` can run over."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offloom.frontend.python import arrays, flow, indexing, lists, numbers, positions, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.dtypes import as_shape
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.python_numbers import checked
from offloom.frontend.python.values import (
    NONE,
    Array,
    Deferred,
    Flat,
    Generator,
    Items,
    Keywords,
    Lazy,
    List,
    Mixed,
    Product,
    Range,
    Scalar,
    Static,
    Stream,
    Value,
    boolean,
    describe,
    integer,
    integers,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import Body, Expr, Loop, Var
from offloom.ir.types import INDEX

LONGEST_UNROLLED = 16
"""Longer tuples of numbers of one type are looped over instead."""

_ZERO, _ONE, _FALSE = integer(0), integer(1), boolean(False)


def as_stream(ctx: Context, value: Value, clamped: bool = True) -> Stream:
    match value:
        case Stream():
            return value
        case Range():
            start, step, length = positions.of_range(ctx, value, clamped)
            return Stream(length, lambda at: integer(make.add(start, make.mul(at, step))))
        case Array() | Lazy() if value.shape:
            return _rows(ctx, arrays.stored(ctx, value))
        case List():
            return _list_items(ctx, value)
        case Items(items):
            kinds = {item.kind if isinstance(item, Scalar) else None for item in items}
            if len(items) > LONGEST_UNROLLED and len(kinds) == 1 and None not in kinds:
                site = (ctx.path, ctx.span, "table")
                lists.plan_for(ctx, site).changes = True
                return as_stream(ctx, lists.literal(ctx, items, site))
            return Stream(make.const(len(items)), lambda at: lists.pick(ctx, items, at), len(items))
        case Static(str(text)):
            return as_stream(ctx, Items(tuple(map(Static, text))))
        case Generator() | Product() | Deferred() | Keywords() | Mixed() | Static(register=int()):
            ctx.refuse(
                f"{describe(value)} cannot be iterated or measured here",
                "Loop over a range, an array, a list or a tuple.",
            )
    ctx.fail(TypeError, f"{describe(value)} object is not iterable")


def _rows(ctx: Context, array: Array) -> Stream:
    def item(index: Expr) -> Value:
        row = arrays.row(array, ctx.freeze(index))
        return row if row.shape else numbers.frozen(ctx, arrays.element(row, ()))

    return Stream(array.shape[0], item)


def _list_items(ctx: Context, items: List) -> Stream:
    length = lists.length(ctx, items)

    def unchanged() -> None:
        message = "compiled code cannot resize a list while looping over it; use a while loop"
        ctx.check(make.equal(lists.length(ctx, items), length), NotImplementedError, message)

    return Stream(
        length, lambda at: lists.get(ctx, items, at), after=unchanged if items.used else None
    )


def unroll(ctx: Context, stream: Stream, count: int, each: Callable[[Value], object]) -> None:
    for number in range(count):
        at = make.const(number)

        def step(at: Expr = at) -> Value:
            each(stream.item(at))
            return NONE

        with ctx.within(number):
            flow.choose(ctx, make.less(at, stream.length), step, lambda: NONE)


def run(
    ctx: Context, source: Value, carried: flow.Carried | None, each: Callable[[Value], object]
) -> None:
    """Emits a loop that does `each` for every item."""
    span = ctx.span
    if isinstance(source, Range) and source.items[2] == integer(1):
        start, stop, _ = positions.bounds_of(ctx, source)
        stream = Stream(stop, integer)
    else:
        start, stream = ZERO, as_stream(ctx, source, clamped=False)
    if stream.unrolled is not None:
        unroll(ctx, stream, stream.unrolled, each)
        return
    assert carried is not None
    index = Var("i", INDEX)
    unordered = isinstance(source, Range) and source.unordered
    level = source.level if isinstance(source, Range) else None
    if level and (ctx.level, level) in ((None, "inner"), ("inner", "outer")):
        ctx.refuse("inner loops must be inside outer ones", "Use range, or swap the loops.")

    def iteration() -> None:
        ctx.oracle.count(index, start, stream.length)
        outer = ctx.is_unordered, ctx.level
        ctx.is_unordered, ctx.level = any((outer[0], unordered, level)), level or ctx.level
        try:
            each(stream.item(index))
        finally:
            ctx.is_unordered, ctx.level = outer
        if stream.after:
            stream.after()

    def close(body: Body) -> Loop:
        return Loop(index, start, stream.length, body, span, unordered, level=level)

    flow.cycle(ctx, carried, iteration, close)


def unpack(ctx: Context, value: Value, count: int) -> list[Value]:
    stream = as_stream(ctx, value)
    message = f"cannot unpack {{}} values into {count} names"
    ctx.check(make.equal(stream.length, make.const(count)), ValueError, message, stream.length)
    return [stream.item(make.const(number)) for number in range(count)]


def known_items(ctx: Context, value: Value) -> list[Value]:
    """For `*value` and `tuple(value)`."""
    if isinstance(value, Items):
        return list(value.items)
    stream = as_stream(ctx, value)
    length = make.integer_of(stream.length)
    if length is None:
        ctx.refuse(
            f"the length of {describe(value)} is not known when compiling",
            "Unpack it into names, index it, or use a tuple.",
        )
    return [stream.item(make.const(number)) for number in range(length)]


@handles(range, mixtures=True)
def make_range(ctx: Context, first: Value, /, *rest: Value) -> Range:
    if len(rest) > 2:
        ctx.fail(TypeError, "range expected at most 3 arguments")
    bounds = [numbers.as_index(ctx, value) for value in (first, *rest)]
    start, stop, step = [*bounds, ONE][:3] if rest else (ZERO, bounds[0], ONE)
    ctx.check(make.op("ne", step, ZERO), ValueError, "range() arg 3 must not be zero")
    return Range((integer(start), integer(stop), integer(step)))


@handles(enumerate)
def _enumerate(ctx: Context, iterable: Value, start: Value = _ZERO) -> Value:
    stream, first = as_stream(ctx, iterable), numbers.as_index(ctx, start)

    def item(at: Expr) -> Value:
        return Items((integer(checked(ctx, "add", at, first)), stream.item(at)))

    return replace(stream, item=item)


@handles(reversed)
def _reversed(ctx: Context, sequence: Value, /) -> Value:
    if isinstance(sequence, Stream | Generator):
        ctx.fail(TypeError, "an iterator is not reversible")
    stream = as_stream(ctx, sequence)
    last = make.sub(stream.length, ONE)
    return replace(stream, item=lambda at: stream.item(make.sub(last, at)))


@handles(zip)
def _zip(ctx: Context, *iterables: Value, strict: Value = _FALSE) -> Value:
    streams = [as_stream(ctx, iterable) for iterable in iterables]
    length = streams[0].length if streams else ZERO
    for stream in streams[1:]:
        same = make.equal(length, stream.length)
        if numbers.known_flag(ctx, strict, "strict"):
            ctx.check(same, ValueError, "zip() arguments have different lengths")
        length = ctx.minimum(length, stream.length)

    def after() -> None:
        for stream in streams:
            if stream.after:
                stream.after()

    unrolled = min((s.unrolled for s in streams if s.unrolled is not None), default=None)
    return Stream(length, lambda at: Items(tuple(s.item(at) for s in streams)), unrolled, after)


@handles(itertools.product)
def _product(ctx: Context, *iterables: Value, repeat: Value = _ONE) -> Value:
    if not all(isinstance(source, Range | Items) for source in iterables):
        ctx.refuse("product takes only ranges and tuples in compiled code", "Write nested loops.")
    return Product(iterables * numbers.known_int(ctx, repeat, "repeat"))


@handles(np.ndindex)
def _ndindex(ctx: Context, *shape: Value) -> Product:
    extents = as_shape(ctx, shape[0] if len(shape) == 1 else Items(shape))
    return Product(tuple(make_range(ctx, integer(extent)) for extent in extents))


@handles(np.ndenumerate)
def _ndenumerate(ctx: Context, arr: Value) -> Value:
    array = arrays.stored(ctx, ufuncs.as_array(ctx, arr))
    return replace(
        _ndindex(ctx, integers(array.shape)),
        pack=lambda at: Items((at, indexing.get(ctx, array, at))),
    )


@handles(map)
def _map(ctx: Context, function: Value, /, *iterables: Value) -> Value:
    stream = as_stream(ctx, _zip(ctx, *iterables))
    return replace(stream, item=lambda at: ctx.call(function, *known_items(ctx, stream.item(at))))


@handles(len)
def _len(ctx: Context, obj: Value, /) -> Value:
    match obj:
        case Items(items):
            return integer(len(items))
        case Array() | Lazy() if obj.shape:
            return integer(obj.shape[0])
        case Static(str(text)):
            return integer(len(text))
        case Stream() | Generator() if not isinstance(obj, Flat):
            ctx.fail(TypeError, "an iterator has no len()")
    return integer(as_stream(ctx, obj).length)
