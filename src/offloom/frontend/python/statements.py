"""Translate Python statements."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from offloom.frontend.python import (
    arrays,
    attributes,
    flow,
    iteration,
    operators,
)
from offloom.frontend.python.assignments import assign, bind, update
from offloom.frontend.python.context import Context, Unreachable
from offloom.frontend.python.endings import fail_assertion, finish, generalized, raise_exception
from offloom.frontend.python.expressions import (
    closure,
    condition,
    evaluate,
    locate,
    operands,
    unsupported,
)
from offloom.frontend.python.inputs import FIXED_MODULES
from offloom.frontend.python.scopes import Cell, Frame, Names, assigned_names, scope_of
from offloom.frontend.python.values import (
    NONE,
    UNBOUND,
    Deferred,
    Generator,
    Items,
    Product,
    Range,
    Static,
    Stream,
    Value,
)
from offloom.ir import make
from offloom.ir.nodes import Repeat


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
            assign(ctx, targets, value)
        case ast.AnnAssign(target, _, value):
            if value is not None:
                assign(ctx, [target], value)
        case ast.AugAssign():
            update(ctx, node)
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
            finish(ctx, Deferred((Static(dict), generalized(ctx, Items(tuple(pairs))))))
        case ast.Return(value):
            finish(ctx, operands(ctx, node, value)[0] if value else NONE)
        case ast.Raise():
            raise_exception(ctx, node)
        case ast.Assert(test):
            flow.choose(ctx, condition(ctx, test), lambda: NONE, lambda: fail_assertion(ctx, node))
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
    elif isinstance(source, Range) and any(
        isinstance(flow.current(ctx, Cell(frame.key, name)), Items)
        for name in _rebound(ctx, node) & scope.live_at_head[node]
    ):
        # A tuple may grow in each iteration, which only works if the loop is unrolled.
        stream = iteration.as_stream(ctx, source)
        if (
            length := make.integer_of(stream.length)
        ) is not None and length <= iteration.LONGEST_UNROLLED:
            source = replace(stream, unrolled=length)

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
