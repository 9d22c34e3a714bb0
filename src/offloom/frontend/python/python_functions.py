"""Python's built-in functions. Those that loop over their argument are in the library."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np

from offloom.frontend.python import (
    arrays,
    boxing,
    flow,
    numbers,
    operators,
)
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.operators import OPERATORS, Operator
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
    Method,
    Scalar,
    Slice,
    Static,
    Value,
    boolean,
    class_of,
    constant,
    describe,
    integer,
    is_complex,
    known_number,
    real,
)
from offloom.ir import make
from offloom.library import sequences

_ZERO = integer(0)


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
    cls = Static(GeneratorType) if isinstance(obj, Generator) else _type(ctx, obj)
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
