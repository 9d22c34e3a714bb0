"""Translate Python statements."""

from __future__ import annotations

import ast
import importlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from offloom.frontend.python import (
    arrays,
    attributes,
    flow,
    indexing,
    iteration,
    lists,
    mixtures,
    operators,
)
from offloom.frontend.python.boxing import Boxes
from offloom.frontend.python.context import Context, Unreachable
from offloom.frontend.python.expressions import (
    closure,
    condition,
    evaluate,
    locate,
    operands,
    shield,
    unsupported,
)
from offloom.frontend.python.inputs import FIXED_MODULES
from offloom.frontend.python.operators import OPERATORS
from offloom.frontend.python.scopes import Cell, Frame, Names, assigned_names, scope_of
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Deferred,
    Generator,
    Items,
    Mixed,
    Product,
    Static,
    Stream,
    Value,
    with_items,
)
from offloom.ir.nodes import Repeat
from offloom.support import objects


def run_function(ctx: Context, node: ast.FunctionDef | ast.Lambda) -> Value:
    if isinstance(node, ast.Lambda):
        return evaluate(ctx, node.body)
    for inner in ctx.frame.scope.yields:
        unsupported(ctx, inner)
    return run(ctx, node.body)


def run(ctx: Context, body: Sequence[ast.stmt]) -> Value:
    for stmt in body:
        locate(ctx, stmt)
        if not ctx.frame.in_library:
            target = stmt.targets[0] if isinstance(stmt, ast.Assign) else None
            ctx.target_name = target.id if isinstance(target, ast.Name) else "temporary"
        _statement(ctx, stmt)
    return NONE


def _statement(ctx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Assign(targets, value):
            _assign(ctx, targets, value)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                _assign(ctx, [target], value)
        case ast.AugAssign():
            _update(ctx, node)
        case ast.Expr(value):
            arrays.settle(ctx, evaluate(ctx, value))
        case ast.If(test, _, otherwise):
            _if(ctx, node, [test] if otherwise else _conjuncts(test))
        case ast.For():
            flow.by_case(
                ctx, lambda source: _for(ctx, node, source), *operands(ctx, node.iter, node.iter)
            )
        case ast.While():
            _while(ctx, node)
        case ast.Break() | ast.Continue():
            flow.leave(ctx, ctx.frame.loops[-1][isinstance(node, ast.Continue)])
        case ast.With([ast.withitem(ast.Call(manager, [], options), None)], body):
            _require_quiet_errstate(ctx, node, manager, options)
            run(ctx, body)
        case ast.Return(ast.Dict(keys, values)) if (
            ctx.frame.on_return is None and keys and all(keys)
        ):
            pairs = operands(
                ctx, node, *(ast.Tuple([k, v]) for k, v in zip(keys, values, strict=True) if k)
            )
            finish(ctx, Deferred((Static(dict), _generalized(Items(tuple(pairs))))))
        case ast.Return(value):
            finish(ctx, operands(ctx, node, value)[0] if value else NONE)
        case ast.Raise():
            _raise(ctx, node)
        case ast.Assert(test):
            flow.choose(ctx, condition(ctx, test), lambda: NONE, lambda: _fail_assertion(ctx, node))
        case ast.FunctionDef(name):
            function = closure(ctx, node)
            for decorator in reversed(operands(ctx, node, *node.decorator_list)):
                function = ctx.call(decorator, function)
            flow.bind_name(ctx, name, function)
        case ast.Import() | ast.ImportFrom():
            _import(ctx, node)
        case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
            for name in assigned_names(targets):
                evaluate(ctx, ast.copy_location(ast.Name(name), node))
                flow.bind_name(ctx, name, UNBOUND)
        case ast.Global() if ctx.frame.parent is None:
            pass
        case ast.Pass() | ast.Nonlocal():
            pass
        case _:
            unsupported(ctx, node)


def _conjuncts(test: ast.expr) -> list[ast.expr]:
    """Tested one by one, each is a fact that the next can rely on."""
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _if(ctx: Context, node: ast.If, tests: Sequence[ast.expr]) -> Value:
    if not tests:
        return run(ctx, node.body)
    holds, live = condition(ctx, tests[0]), ctx.frame.scope.live_after[node]
    return flow.choose(
        ctx, holds, lambda: _if(ctx, node, tests[1:]), lambda: run(ctx, node.orelse), live
    )


def _require_quiet_errstate(
    ctx: Context, node: ast.With, manager: ast.expr, options: list[ast.keyword]
) -> None:
    """Compiled code gives none of NumPy's warnings, so these settings change nothing."""
    function, *settings = operands(ctx, node, manager, *(option.value for option in options))
    if not (isinstance(function, Static) and function.obj is np.errstate):
        unsupported(ctx, node)
    if any(setting not in (Static("ignore"), Static("warn")) for setting in settings):
        ctx.refuse(
            "compiled code cannot trap floating-point errors", "Test the result with np.isfinite."
        )


# --- Assignment ---


def _assign(ctx: Context, targets: Sequence[ast.expr], source: ast.expr) -> None:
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


def _update(ctx: Context, node: ast.AugAssign) -> None:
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


def _import(ctx: Context, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
        if module not in FIXED_MODULES or (isinstance(node, ast.ImportFrom) and node.level):
            ctx.refuse(
                f"{module} cannot be imported in compiled code", "Import it at the top of the file."
            )
        value: Value = Static(importlib.import_module(module))
        if isinstance(node, ast.ImportFrom):
            value = attributes.get(ctx, value, alias.name)
        flow.bind_name(ctx, alias.asname or alias.name, value)


# --- Leaving ---


def finish(ctx: Context, value: Value) -> NoReturn:
    if ctx.frame.on_return is not None:
        flow.leave(ctx, ctx.frame.on_return, value)
    inputs, changes = ctx.inputs, []
    for cell, old in ctx.fields.items():
        if (new := flow.current(ctx, cell)) != old:
            owner = Static(inputs.objects[-1 - cell.owner], -1 - cell.owner)
            changes.append(Items((Static(setattr), owner, Static(cell.name), _generalized(new))))
    for register, items in inputs.changed_lists.items():
        original = Static(inputs.objects[register], register)
        changes.append(
            Items(
                (Static(operator.setitem), original, Static(slice(None)), replace(items, site=None))
            )
        )
    value, boxes = _generalized(value), Boxes(ctx)
    template = boxes.box(
        Deferred((Static(objects.after_changes), value, *changes)) if changes else value
    )
    ctx.stop(ctx.outcome("return", template), boxes.values, error=False)


def _generalized(value: Value) -> Value:
    if isinstance(value, Items):
        return with_items(value, [_generalized(item) for item in value.items])
    return mixtures.generalize(value) if isinstance(value, Mixed) else value


def _raise(ctx: Context, node: ast.Raise) -> NoReturn:
    if node.exc is None:
        ctx.refuse("a bare `raise` cannot be used in compiled code", "Name the exception.")
    error, *cause = operands(ctx, node, node.exc, *filter(None, [node.cause]))
    if isinstance(error, Static) and isinstance(error.obj, type):
        error = ctx.call(error)
    _throw(ctx, Deferred((Static(objects.with_cause), error, *cause)) if cause else error)


def _fail_assertion(ctx: Context, node: ast.Assert) -> NoReturn:
    _throw(ctx, Deferred((Static(AssertionError), *operands(ctx, node, *filter(None, [node.msg])))))


def _throw(ctx: Context, error: Value) -> NoReturn:
    boxes = Boxes(ctx)
    template = boxes.box(error)
    ctx.stop(ctx.outcome("fail" if ctx.frame.in_library else "raise", template), boxes.values)


# --- Loops ---


def _iteration(ctx: Context, loop: ast.For | ast.While, on_break: flow.Exit) -> None:
    frame = ctx.frame

    def body(on_continue: flow.Exit) -> Value:
        frame.loops.append((on_break, on_continue))
        try:
            return run(ctx, loop.body)
        finally:
            frame.loops.pop()

    flow.block(ctx, body, frame.scope.live_at_head[loop])


def _rebound(ctx: Context, loop: ast.For | ast.While) -> Names:
    """The variables that the loop assigns. `+=` on an array or a list assigns nothing."""
    roots = [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]
    values = {name: flow.current(ctx, Cell(ctx.frame.key, name)) for name in assigned_names(roots)}
    in_place = {name for name, value in values.items() if operators.is_updated_in_place(value)}
    return frozenset(values.keys() - (in_place - assigned_names(roots, updates=False)))


def _for(ctx: Context, node: ast.For, source: Value) -> Value:
    frame, scope = ctx.frame, ctx.frame.scope
    source = arrays.settle(ctx, source, "source")
    if isinstance(source, Items):
        source = iteration.as_stream(ctx, source)

    def whole(carried: flow.Carried | None) -> None:
        def build(on_break: flow.Exit) -> Value:
            def each(item: Value) -> None:
                with ctx.in_frame(frame):
                    bind(ctx, node.target, item)
                    _iteration(ctx, node, on_break)

            locate(ctx, node)
            iterate(ctx, source, carried, each)
            return run(ctx, node.orelse)

        flow.block(ctx, build, scope.live_after[node])

    if isinstance(source, Stream) and source.unrolled is not None:
        whole(None)
    else:
        flow.carrying(ctx, node, _rebound(ctx, node), scope.live_at_head[node], whole)
    return NONE


def _while(ctx: Context, node: ast.While) -> None:
    scope, span = ctx.frame.scope, ctx.span

    def whole(carried: flow.Carried) -> None:
        def until_false(on_break: flow.Exit, on_false: flow.Exit) -> NoReturn:
            def round() -> None:
                for test in _conjuncts(node.test):
                    flow.choose(
                        ctx, condition(ctx, test), lambda: NONE, lambda: flow.leave(ctx, on_false)
                    )
                _iteration(ctx, node, on_break)

            flow.cycle(ctx, carried, round, lambda body: Repeat(body, span))
            raise Unreachable

        def build(on_break: flow.Exit) -> Value:
            if not node.orelse:
                until_false(on_break, on_break)
            flow.block(ctx, lambda on_false: until_false(on_break, on_false), None)
            return run(ctx, node.orelse)

        flow.block(ctx, build, scope.live_after[node])

    flow.carrying(ctx, node, _rebound(ctx, node), scope.live_at_head[node], whole)


def iterate(
    ctx: Context, source: Value, carried: flow.Carried | None, each: Callable[[Value], object]
) -> None:
    """Does `each` for every item. A generator expression becomes the loops that it spells out."""
    if isinstance(source, Product):
        _combinations(ctx, source, (), carried, each)
        return
    if not isinstance(source, Generator):
        iteration.run(ctx, source, carried, each)
        return
    node, frame = source.node, generator_frame(ctx, source)

    def clause(depth: int, items: Value) -> Value:
        generator = node.generators[depth]

        def filtered(tests: Sequence[ast.expr]) -> Value:
            if tests:
                return flow.choose(
                    ctx, condition(ctx, tests[0]), lambda: filtered(tests[1:]), lambda: NONE
                )
            if depth + 1 < len(node.generators):
                inner = arrays.settle(ctx, evaluate(ctx, node.generators[depth + 1].iter), "source")
                return flow.by_case(ctx, lambda case: clause(depth + 1, case), inner)
            each(evaluate(ctx, node.elt))
            return NONE

        def step(item: Value) -> None:
            with ctx.in_frame(frame):
                bind(ctx, generator.target, item)
                filtered(generator.ifs)

        iterate(ctx, items, carried, step)
        return NONE

    flow.by_case(ctx, lambda case: clause(0, case), source.source)


def _combinations(
    ctx: Context,
    product: Product,
    chosen: tuple[Value, ...],
    carried: flow.Carried | None,
    each: Callable[[Value], object],
) -> None:
    if len(chosen) == len(product.sources):
        each(product.pack(Items(chosen)))
    else:
        source = product.sources[len(chosen)]
        iterate(
            ctx,
            source,
            carried,
            lambda item: _combinations(ctx, product, (*chosen, item), carried, each),
        )


def generator_frame(ctx: Context, generator: Generator) -> Frame:
    outer, node = generator.parent, generator.node
    return Frame(
        generator.key, scope_of(node), outer.definition, outer.function, outer, outer.in_library
    )
