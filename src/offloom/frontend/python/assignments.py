"""Assignment to names, items and fields, with unpacking."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from offloom.frontend.python import (
    arrays,
    attributes,
    flow,
    indexing,
    iteration,
    lists,
    operators,
)
from offloom.frontend.python.context import Context
from offloom.frontend.python.expressions import (
    evaluate,
    locate,
    operands,
    shield,
    unsupported,
)
from offloom.frontend.python.operators import OPERATORS
from offloom.frontend.python.scopes import Cell
from offloom.frontend.python.slots import key_of
from offloom.frontend.python.values import (
    Array,
    Compound,
    Generator,
    Items,
    Mixed,
    Static,
    Value,
)


def assign(ctx: Context, targets: Sequence[ast.expr], source: ast.expr) -> None:
    value = evaluate(ctx, source)
    if len(targets) > 1:
        value = arrays.settle(ctx, value, "value")
    for target in targets:
        bind(ctx, target, value)


def bind(ctx: Context, target: ast.expr, value: Value) -> None:
    start = len(ctx.body)
    locate(ctx, target)
    match target:
        case ast.Name(name):
            flow.bind_name(ctx, name, value)
        case ast.Subscript(container, key):
            place = operands(ctx, target, container, key)
            indexing.put(ctx, place[0], place[1], *shield(ctx, [value], start))
        case ast.Attribute(ast.Name(name) as owner, "shape") if isinstance(
            array := evaluate(ctx, owner), Array
        ):
            _assign_shape(ctx, name, array, value)
        case ast.Attribute(owner, name):
            attributes.put(ctx, operands(ctx, target, owner)[0], name, *shield(ctx, [value], start))
        case ast.Tuple(targets) | ast.List(targets):
            items = flow.by_case(
                ctx, lambda case: _unpack(ctx, targets, case), arrays.settle(ctx, value, "value")
            )
            assert isinstance(items, Items)
            for inner, item in zip(targets, items.items, strict=True):
                bind(ctx, inner.value if isinstance(inner, ast.Starred) else inner, item)
        case _:
            unsupported(ctx, target)


def _assign_shape(ctx: Context, name: str, array: Array, shape: Value) -> None:
    """This changes the object itself. While it has one name, that is the same as rebinding."""
    owner = ctx.frame.owner_of(name)
    cell = Cell(owner.key, name) if owner else None
    others = (value for other, value in ctx.variables.items() if other != cell)
    is_own = array.base in ctx.allocated and not any(_may_hold(ctx, v, array) for v in others)
    if not (
        owner
        and cell
        and is_own
        and arrays.is_dense(ctx, array, arrays.row_major(len(array.shape)))
    ):
        ctx.refuse(
            "a shape can be assigned only to a new, contiguous array that has one name",
            f"Write {name} = {name}.reshape(...).",
        )
    flow.assign(ctx, cell, ctx.call(Static(np.reshape), array, shape), owner.serial)


def _may_hold(ctx: Context, value: Value, array: Array) -> bool:
    if isinstance(value, Array):
        is_merged = value.base not in ctx.allocated and value.base not in ctx.inputs.arrays
        return value == array or (is_merged and key_of(value) == key_of(array))
    if isinstance(value, Mixed):
        return any(_may_hold(ctx, case, array) for _, case in value.cases)
    return isinstance(value, Compound) and any(_may_hold(ctx, item, array) for item in value.items)


def _unpack(ctx: Context, targets: Sequence[ast.expr], value: Value) -> Value:
    if isinstance(value, Generator):
        value = ctx.call(Static(list), value)
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        return Items(tuple(iteration.unpack(ctx, value, len(targets))))
    items = iteration.known_items(ctx, value)
    stop = len(items) - (len(targets) - star - 1)
    if stop < star:
        ctx.fail(ValueError, "not enough values to unpack")
    rest = lists.literal(ctx, items[star:stop], (ctx.path, targets[star]))
    return Items((*items[:star], rest, *items[stop:]))


def update(ctx: Context, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Subscript):
        found = operands(ctx, target, target.value, target.slice)
        container, key = (arrays.settle(ctx, part, "index") for part in found)
        old = indexing.get(ctx, container, key)
    elif isinstance(target, ast.Attribute):
        (container,) = operands(ctx, target, target.value)
        old = attributes.get(ctx, container, target.attr)
    else:
        old = evaluate(ctx, target)
    start = len(ctx.body)
    (value,) = operands(ctx, node, node.value)
    (old,) = shield(ctx, [old], start)
    new = operators.in_place(ctx, OPERATORS[type(node.op)], old, value)
    same = operators.is_updated_in_place(old)
    if isinstance(target, ast.Subscript):
        indexing.put(ctx, container, key, new)
    elif isinstance(target, ast.Attribute):
        if not (same and attributes.is_assignable(container, target.attr)):
            attributes.put(ctx, container, target.attr, new)
    elif not same:
        bind(ctx, target, new)
