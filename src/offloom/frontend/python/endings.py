"""`return`, `raise` and failed assertions."""

from __future__ import annotations

import ast
import operator
from dataclasses import replace
from typing import NoReturn

from offloom.frontend.python import (
    flow,
    mixtures,
)
from offloom.frontend.python.boxing import Boxes
from offloom.frontend.python.context import Context
from offloom.frontend.python.expressions import (
    operands,
)
from offloom.frontend.python.values import (
    Deferred,
    Items,
    Mixed,
    Static,
    Value,
    with_items,
)
from offloom.support import objects


def finish(ctx: Context, value: Value) -> NoReturn:
    if ctx.frame.on_return is not None:
        flow.leave(ctx, ctx.frame.on_return, value)
    _end(ctx, "return", generalized(ctx, value))


def _end(ctx: Context, action: str, value: Value) -> NoReturn:
    """Ends the function, and has Python write back the fields and lists that it changed."""
    inputs, changes = ctx.inputs, []
    for cell, old in ctx.fields.items():
        if (new := flow.current(ctx, cell)) != old:
            owner = Static(inputs.objects[-1 - cell.owner], -1 - cell.owner)
            changes.append(
                Items((Static(objects.set_field), owner, Static(cell.name), generalized(ctx, new)))
            )
    for register, items in inputs.changed_lists.items():
        original = Static(inputs.objects[register], register)
        changes.append(
            Items(
                (Static(operator.setitem), original, Static(slice(None)), replace(items, site=None))
            )
        )
    boxes = Boxes(ctx, resident=action == "return" and bool(inputs.resident()))
    template = boxes.box(
        Deferred((Static(objects.after_changes), value, *changes)) if changes else value
    )
    ctx.stop(ctx.outcome(action, template), boxes.values, error=action != "return")


def generalized(ctx: Context, value: Value) -> Value:
    if isinstance(value, Items):
        return with_items(value, [generalized(ctx, item) for item in value.items])
    return mixtures.generalize(value, ctx.oracle.interval) if isinstance(value, Mixed) else value


def raise_exception(ctx: Context, node: ast.Raise) -> NoReturn:
    if node.exc is None:
        ctx.refuse("a bare `raise` cannot be used in compiled code", "Name the exception.")
    error, *cause = operands(ctx, node, node.exc, *filter(None, [node.cause]))
    if isinstance(error, Static) and isinstance(error.obj, type):
        error = ctx.call(error)
    _throw(ctx, Deferred((Static(objects.with_cause), error, *cause)) if cause else error)


def fail_assertion(ctx: Context, node: ast.Assert) -> NoReturn:
    _throw(ctx, Deferred((Static(AssertionError), *operands(ctx, node, *filter(None, [node.msg])))))


def _throw(ctx: Context, error: Value) -> NoReturn:
    _end(ctx, "fail" if ctx.frame.in_library else "raise", error)
