"""Handlers for `offloom.atomic`."""

from __future__ import annotations

from functools import partial

from offloom import atomic
from offloom.frontend.python import arrays, indexing, numbers, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    Array,
    Items,
    Lazy,
    Scalar,
    Static,
    Value,
    is_complex,
    numpy_scalar,
)
from offloom.ir import make
from offloom.ir.nodes import (
    Assign,
    Atomic,
    Block,
    Expr,
    If,
    Leave,
    Let,
    Load,
    Repeat,
    Swap,
    Var,
    next_serial,
)
from offloom.ir.types import BOOL


def _prepared(ctx: Context, array: Value, index: Value, *values: Value) -> tuple[Load, list[Expr]]:
    key = index.items if isinstance(index, Items) and not index.is_list else (index,)
    view = None
    if isinstance(array, Array | Lazy) and all(isinstance(part, Scalar) for part in key):
        view = indexing.get(ctx, arrays.stored(ctx, array), Items((*key, Static(...))))
    if not isinstance(view, Array) or view.shape or is_complex(view.dtype):
        ctx.fail(TypeError, "an atomic operation takes one element of an array of real numbers")
    converted = [ctx.freeze(numbers.for_element(ctx, value, view.dtype).expr) for value in values]
    ufuncs.require_writeable(ctx, view)
    return Load(view.base, tuple(arrays.locate(view, ()))), converted


def _update(operator: str, ctx: Context, array: Value, index: Value, value: Value) -> Value:
    place, (term,) = _prepared(ctx, array, index, value)
    if place.type is BOOL:
        operator = {"add": "or", "max": "or", "min": "and"}.get(operator, operator)
    old = Var("old", place.type)
    ctx.emit(Atomic(operator, place.array, place.indices, term, ctx.span, old))
    return numpy_scalar(place.type.label, old)


for _name in ("add", "min", "max", "exchange"):
    handles(getattr(atomic, _name))(partial(_update, _name))


@handles(atomic.compare_exchange)
def _compare_exchange(
    ctx: Context, array: Value, index: Value, expected: Value, value: Value
) -> Value:
    place, (wanted, new) = _prepared(ctx, array, index, expected, value)
    seen, span = Var("old", place.type), ctx.span
    if not place.type.is_float:
        ctx.emit(Swap(seen, place.array, place.indices, wanted, new, span))
        return numpy_scalar(place.type.label, seen)
    # Floats may be equal and have different bits.
    old, guess, end = ctx.mutable(place, "old"), Var("guess", place.type), next_serial()
    attempt = (
        Let(guess, old, span),
        If(make.op("ne", guess, wanted), (Leave(end, span),), (), span),
        Swap(seen, place.array, place.indices, guess, new, span),
        If(make.same_bits(seen, guess), (Leave(end, span),), (), span),
        Assign(old, seen, span),
    )
    ctx.emit(Block(end, (Repeat(attempt, span),), span))
    return numpy_scalar(place.type.label, ctx.freeze(old))
