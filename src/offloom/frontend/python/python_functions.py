"""Python's built-in functions. Those that loop over their argument are in the library."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from offloom.frontend.python import (
    arrays,
    boxing,
    flow,
    iteration,
    lists,
    numbers,
    operators,
    statements,
)
from offloom.frontend.python.context import Context, Unreachable
from offloom.frontend.python.expressions import evaluate
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.inputs import LONGEST_SEQUENCE
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.operators import OPERATORS, Operator
from offloom.frontend.python.slots import predates
from offloom.frontend.python.values import (
    NONE,
    NP_BOOL,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    Closure,
    Deferred,
    Generator,
    Items,
    List,
    Method,
    Mixed,
    Product,
    Scalar,
    Slice,
    Static,
    Stream,
    Value,
    boolean,
    cases_of,
    class_of,
    constant,
    describe,
    integer,
    is_complex,
    known_number,
    real,
)
from offloom.ir import make
from offloom.ir.nodes import Expr, Var, next_serial
from offloom.ir.types import INDEX
from offloom.library import creation, intrinsics, sequences

LONGEST_KNOWN_LIST = 16
"""A comprehension up to this constant length is unrolled, so it may hold anything."""

_ZERO, _EMPTY, _FALSE = integer(0), Items(()), boolean(False)


def _as_function(op: Operator) -> Callable[..., Value]:
    if op.ufunc.nin == 1:
        return lambda ctx, value, /: operators.unary(ctx, op, value)
    return lambda ctx, left, right, /: operators.binary(ctx, op, left, right)


for _op in (*OPERATORS.values(), operators.ABS):
    handles(_op.function, mixtures=True)(_as_function(_op))


@handles(int)
def _int(ctx: Context, x: Value = _ZERO, /) -> Value:
    if known_number(x) is not None:
        return numbers.evaluated(ctx, int, x)
    return numbers.to_int(ctx, numbers.as_scalar(ctx, x))


@handles(float)
def _float(ctx: Context, x: Value = _ZERO, /) -> Value:
    if isinstance(x, Static) and type(x.obj) is str:
        try:
            return constant(float(x.obj))
        except ValueError as error:
            ctx.fail_like(error)
    return real(numbers.to_float(ctx, x))


@handles(bool)
def _bool(ctx: Context, x: Value = _ZERO, /) -> Value:
    return boolean(operators.truth(ctx, x))


@handles(complex)
def _complex(ctx: Context, real: Value = _ZERO, imag: Value = NONE) -> Value:
    first = numbers.as_scalar(ctx, real)
    x, y = cast(first, "complex128").parts
    if imag != NONE:
        second = numbers.as_scalar(ctx, imag)
        u, v = cast(second, "complex128").parts
        x = make.sub(x, v) if is_complex(second.dtype) else x
        y = make.add(y, u) if is_complex(first.dtype) else u
    return Scalar(PY_COMPLEX, (x, y))


@handles(operator.index)
def _index(ctx: Context, a: Value, /) -> Value:
    return integer(numbers.as_index(ctx, a))


@handles(round)
def _round(ctx: Context, number: Value, ndigits: Value = NONE) -> Value:
    if not isinstance(number, Scalar) or is_complex(number.dtype) or number.kind == NP_BOOL:
        ctx.fail(TypeError, f"{describe(number)} cannot be rounded")
    if ndigits == NONE:
        return numbers.to_int(ctx, number, "rint")
    if not number.kind.python:
        return ctx.call(Static(np.round), number, ndigits)
    # Python rounds by way of the exact decimal digits.
    kind = PY_FLOAT if number.kind == PY_FLOAT else PY_INT
    digits = integer(numbers.as_index(ctx, ndigits))
    return boxing.call_python(ctx, Deferred((Static(round), number, digits)), [kind])[0]


@handles(pow, mixtures=True)
def _pow(ctx: Context, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod == NONE:
        return ctx.call(Static(operator.pow), base, exp)
    if any(not isinstance(value, Scalar) or value.kind != PY_INT for value in (base, exp, mod)):
        ctx.refuse("pow with a modulus needs three Python ints", "Convert each with int(...).")
    return boxing.call_python(ctx, Deferred((Static(pow), base, exp, mod)), [PY_INT])[0]


def _extreme(comparison: Any) -> Callable[..., Value]:
    def translate(
        ctx: Context, /, *args: Value, key: Value = NONE, default: Value | None = None
    ) -> Value:
        if not args:
            ctx.fail(TypeError, "expected at least 1 argument")
        if len(args) == 1 or key != NONE:
            items, fallback = (
                args[0] if len(args) == 1 else Items(args),
                Items((default,) if default else ()),
            )
            return ctx.call(Static(sequences.extreme), items, Static(comparison), key, fallback)
        best, *others = args
        for other in others:
            best = better(ctx, _shared(ctx, best), _shared(ctx, other))
        return best

    def better(ctx: Context, best: Value, other: Value) -> Value:
        wins = operators.truth(ctx, ctx.call(Static(comparison), other, best))
        return flow.choose(ctx, wins, lambda: other, lambda: best)

    return translate


def _shared(ctx: Context, value: Value) -> Value:
    return numbers.shared(ctx, value) if isinstance(value, Scalar) else arrays.settle(ctx, value)


handles(min, mixtures=True)(_extreme(operator.lt))
handles(max, mixtures=True)(_extreme(operator.gt))


@handles(print, mixtures=True)
def _print(ctx: Context, /, *args: Value, **options: Value) -> Value:
    if "file" in options and not isinstance(options["file"], Static):
        ctx.refuse("`file` must be an object from outside the function", "Pass it as an argument.")
    call = Deferred((Static(print), *args, *options.values()), tuple(options))
    return boxing.call_python(ctx, call, effect="output")[0]


for _function in (str, repr, format):
    handles(_function, mixtures=True)(
        lambda ctx, /, *args, _function=_function: Deferred((Static(_function), *args))
    )


@handles(type)
def _type(ctx: Context, obj: Value, /) -> Value:
    if isinstance(obj, Static):
        return ctx.inputs.follow("type", obj)
    if isinstance(obj, Items):
        return obj.cls
    if (cls := class_of(obj)) is None:
        ctx.refuse(
            f"the type of {describe(obj)} is not known", "Ask it of numbers and arrays only."
        )
    return Static(cls)


@handles(isinstance)
def _isinstance(ctx: Context, obj: Value, classes: Value, /) -> Value:
    options = classes.items if isinstance(classes, Items) else (classes,)
    cls = _type(ctx, obj)
    if not isinstance(cls, Static) or not all(isinstance(o, Static) for o in options):
        ctx.refuse("isinstance needs a class or a tuple of classes", "Name the classes directly.")
    return boolean(issubclass(cls.obj, tuple(o.obj for o in options if isinstance(o, Static))))


@handles(callable)
def _callable(ctx: Context, obj: Value, /) -> Value:
    if isinstance(obj, Static):
        return boolean(callable(obj.obj))
    return boolean(isinstance(obj, Closure | Method))


@handles(slice, mixtures=True)
def _slice(ctx: Context, first: Value, /, *rest: Value) -> Value:
    return Slice((first, *rest, NONE)[:3] if rest else (NONE, first, NONE))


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
            statements.bind(ctx, first.target, inner.item(at))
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
    is_number = all(isinstance(case, Scalar) for _, case in cases_of(_trial(ctx, stream)))
    if is_number or _row_shape(ctx, generator, stream):
        return _list(ctx, generator)
    return ctx.call(Static(creation.from_rows), stream, integer(stream.length))


@handles(list.append, mixtures=True)
def _append(ctx: Context, items: List | Items, value: Value, /) -> Value:
    return lists.append(ctx, items, value)


@handles(list.pop)
def _pop(ctx: Context, items: List | Items, /) -> Value:
    return lists.pop(ctx, items)
