"""Calls that NumPy makes itself, where only it knows how long the results are.

Their classes, dtypes and ranks are learnt by making the call on small stand-ins. The runtime checks
each real result against them.
"""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any, Literal

import numpy as np

from offloom.frontend.python import arrays, boxing, numbers
from offloom.frontend.python.context import Context
from offloom.frontend.python.handlers import handles
from offloom.frontend.python.values import (
    Array,
    Deferred,
    Items,
    Lazy,
    List,
    Mixed,
    Range,
    Scalar,
    Static,
    Value,
    class_of_number,
    describe,
    known_number,
)
from offloom.ir.make import ONE
from offloom.library import delegated, intrinsics
from offloom.support.boundary import ArrayKind, NumberKind
from offloom.support.kinds import DTYPE_NAMES, NUMBER_KINDS

_EXTENTS = (5, 3)
_CALL_IT_OUTSIDE = "Call it outside the compiled function and pass the result in."


@handles(intrinsics.delegate)
def delegate(ctx: Context, function: Static, /, *args: Value, **kwargs: Value) -> Value:
    name, given = function.obj.__name__, [*args, *kwargs.values()]
    exactly = _structural(function.obj, len(args), kwargs)
    given = [ctx.inputs.fix(v) if fixed else v for v, fixed in zip(given, exactly, strict=True)]
    model, models = _rehearse(ctx, function.obj, given, exactly, tuple(kwargs))
    results = delegated.leaves(model)
    kinds = [_kind_of(ctx, name, result) for result in results]
    outline = Static(delegated.outline(results))
    call = Deferred(
        (Static(delegated.checked), Deferred((function, *given), tuple(kwargs)), outline)
    )
    pairs = product(results, delegated.leaves(models))
    effect: Literal["view", "pure"] = (
        "view" if any(np.may_share_memory(*p) for p in pairs) else "pure"
    )
    return _like(model, iter(boxing.call_python(ctx, call, kinds, (), effect, name)))


def _rehearse(
    ctx: Context, function: Any, given: list[Value], exactly: list[bool], keywords: tuple[str, ...]
) -> tuple[Any, list[Any]]:
    """The result for stand-ins, and those."""
    # Data that is written out must be as long as the arrays beside it.
    lengths = [len(value.items) for value in given if isinstance(value, Items)]
    for extent in (*_EXTENTS, *lengths):
        models = [_stand_in(ctx, *pair, extent) for pair in zip(given, exactly, strict=True)]
        count = len(models) - len(keywords)
        named = dict(zip(keywords, models[count:], strict=True))
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                return function(*models[:count], **named), models
        except Exception as error:
            problem = f"{function.__name__} is not supported with these arguments: {error}"
    ctx.refuse(problem.splitlines()[0], _CALL_IT_OUTSIDE)


def _structural(function: Any, count: int, keywords: dict[str, Value]) -> list[bool]:
    """For each argument, whether its value may decide what kind of result there is."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        parameters = {}  # type: ignore[assignment]
    leading = [p.name for p in parameters.values() if p.kind < p.VAR_POSITIONAL][:count]
    flags = {p.name for p in parameters.values() if isinstance(p.default, bool)}
    flags |= {"axis", "axes", "axisa", "axisb", "axisc", "axis1", "axis2", "keepdims", "ord", "p"}
    names: list[str | int] = [*leading, *range(len(leading), count), *keywords]
    return [name in flags for name in names]


def _stand_in(ctx: Context, value: Value, exactly: bool, extent: int, rank: int = 2) -> Any:
    """Indices must be small, and edges and coordinates must rise: numbers grow with `rank`."""
    match value:
        case Scalar() if exactly:
            if known_number(value) is None:
                numbers.known_int(ctx, value, "an axis or a flag")
            return known_number(value)
        case Scalar():
            return class_of_number(value.kind)(1 - 0.5**rank if value.expr.type.is_float else rank)
        case Array() | Lazy():
            shape = [1 if n == ONE else extent for n in value.shape]
            model = np.linspace(0.25, 0.75, math.prod(shape)).reshape(shape).astype(value.dtype)
            model.flags.writeable = False  # So a call that changes its arguments is refused.
            return model
        case List() if len(value.kinds) == 1:
            return _stand_in(ctx, value.items[0], False, extent).tolist()
        case Range():
            return range(extent)
        case Items(items):
            found = [_stand_in(ctx, item, exactly, extent, n) for n, item in enumerate(items, 1)]
            return found if value.is_list else tuple(found)
        case Static(obj) if obj is None or isinstance(obj, str | type | np.dtype | np.ufunc):
            return obj
    what = "a value of several types" if isinstance(value, List | Mixed) else describe(value)
    ctx.refuse(f"{what} cannot be given to this function in compiled code", _CALL_IT_OUTSIDE)


def _kind_of(ctx: Context, name: str, model: object) -> NumberKind | ArrayKind:
    if isinstance(model, np.ndarray) and model.dtype.char in DTYPE_NAMES:
        return ArrayKind(DTYPE_NAMES[model.dtype.char], arrays.row_major(model.ndim), "dense", True)
    if type(model) not in NUMBER_KINDS:
        ctx.refuse(f"{name} gives a result of an unsupported type", _CALL_IT_OUTSIDE)
    return NUMBER_KINDS[type(model)]


def _like(model: object, leaves: Iterator[Value]) -> Value:
    if isinstance(model, tuple | list):
        return Items(tuple(_like(item, leaves) for item in model), Static(type(model)))
    return next(leaves)
