"""Assignment to names, items and fields, with unpacking."""

from __future__ import annotations

import ast
from collections.abc import Sequence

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
from offloom.frontend.python.values import (
    Generator,
    Items,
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
