"""Evaluate Python expressions to values, in Python's order."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

import numpy as np

from offloom.frontend.python import arrays, attributes, flow, indexing, lists, operators
from offloom.frontend.python.context import Context
from offloom.frontend.python.operators import OPERATORS
from offloom.frontend.python.scopes import Cell
from offloom.frontend.python.values import (
    Array,
    Closure,
    Deferred,
    Generator,
    Items,
    Keywords,
    Scalar,
    Slice,
    Static,
    Value,
    boolean,
    constant,
)
from offloom.ir import make
from offloom.ir.nodes import Alloc, Assign, Atomic, Call, Expr, Let, Reenter, Stmt, Store, Swap
from offloom.ir.traverse import walk
from offloom.library import intrinsics

REFUSALS: dict[type[ast.AST], tuple[str, str]] = {
    **dict.fromkeys(
        (ast.Dict, ast.DictComp),
        (
            "dictionaries",
            "Use an array indexed by the key, or build the dictionary outside the function.",
        ),
    ),
    **dict.fromkeys((ast.Set, ast.SetComp), ("sets", "Use a boolean array, or a tuple with `in`.")),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), ("generators", "Fill an array and return it.")),
    **dict.fromkeys(
        (ast.Try, ast.TryStar),
        ("`try` statements", "Test with `if`, or catch the error outside the function."),
    ),
    ast.With: (
        "`with` statements other than np.errstate",
        "Put the `with` around the call of the function.",
    ),
    ast.ClassDef: ("class definitions", "Define the class outside the function."),
    ast.Match: ("`match` statements", "Use `if` and `elif`."),
}


def locate(ctx: Context, node: ast.AST) -> None:
    """Library code takes the place of the user's call."""
    if not ctx.frame.in_library:
        ctx.span = ctx.frame.definition.span(node)


def unsupported(ctx: Context, node: ast.AST) -> Value:
    default = (f"{type(node).__name__} constructs", "Do this part outside the compiled function.")
    what, advice = REFUSALS.get(type(node), default)
    locate(ctx, node)
    ctx.refuse(f"{what} cannot be used in compiled code", advice)


def evaluate(ctx: Context, node: ast.expr) -> Value:
    match node:
        case ast.Name(name):
            return _read_name(ctx, node, name)
        case ast.Constant(value):
            return constant(value)
        case ast.BinOp(left, op, right):
            return operators.binary(ctx, OPERATORS[type(op)], *operands(ctx, node, left, right))
        case ast.Subscript(container, key):
            return indexing.get(ctx, *operands(ctx, node, container, key))
        case ast.Attribute(owner, name):
            return attributes.get(ctx, operands(ctx, node, owner)[0], name)
        case ast.Call():
            return _call(ctx, node)
        case ast.Tuple(items):
            return Items(tuple(operands(ctx, node, *items)))
        case ast.List(items):
            values = [arrays.settle(ctx, item, "item") for item in operands(ctx, node, *items)]
            return lists.literal(ctx, values, (ctx.path, node))
        case ast.Slice(lower, upper, step):
            return Slice(
                tuple(operands(ctx, node, *(b or ast.Constant(None) for b in (lower, upper, step))))
            )
        case ast.UnaryOp(ast.Not(), operand):
            return boolean(make.negate(condition(ctx, operand)))
        case ast.UnaryOp(op, operand):
            return operators.unary(ctx, OPERATORS[type(op)], *operands(ctx, node, operand))
        case ast.Compare(left):
            return _compare(ctx, node, evaluate(ctx, left), 0)
        case ast.BoolOp(op, values):
            return _short_circuit(ctx, isinstance(op, ast.And), values, evaluate)
        case ast.IfExp(test, then, otherwise):
            holds = condition(ctx, test)
            return flow.choose(
                ctx, holds, lambda: evaluate(ctx, then), lambda: evaluate(ctx, otherwise)
            )
        case ast.NamedExpr(target, value):
            flow.bind_name(ctx, target.id, *operands(ctx, node, value))
            return _read_name(ctx, node, target.id)
        case ast.Lambda():
            return closure(ctx, node)
        case ast.GeneratorExp():
            return _generator(ctx, node)
        case ast.ListComp():
            return ctx.call(Static(list), _generator(ctx, node))
        case ast.JoinedStr():
            fields: list[ast.expr] = []
            pattern = _format_string(node, fields)
            return Deferred((Static(str.format), Static(pattern), *operands(ctx, node, *fields)))
    return unsupported(ctx, node)


def condition(ctx: Context, node: ast.expr) -> Expr:
    if isinstance(node, ast.BoolOp):
        both = isinstance(node.op, ast.And)
        value = _short_circuit(ctx, both, node.values, lambda c, n: boolean(condition(c, n)))
    else:
        (value,) = operands(ctx, node, node)
    return operators.truth(ctx, value)


def operands(ctx: Context, parent: ast.AST, *nodes: ast.expr) -> list[Value]:
    """Evaluates from left to right, and leaves the current place at `parent`."""
    values: list[Value] = []
    for node in nodes:
        start = len(ctx.body)
        if isinstance(node, ast.Starred):
            (packed,) = operands(ctx, node, node.value)
            unpacked = ctx.call(Static(tuple), packed)
            assert isinstance(unpacked, Items)
            new = list(unpacked.items)
        else:
            new = [evaluate(ctx, node)]
        values = shield(ctx, values, start) + new
    locate(ctx, parent)
    return values


def shield(ctx: Context, values: list[Value], start: int) -> list[Value]:
    """Keeps pending values from what the statements emitted since `start` change."""
    if not values or len(ctx.body) == start or not _changes_outside(ctx.body[start:]):
        return values
    later = ctx.body[start:]
    del ctx.body[start:]
    values = [arrays.settle(ctx, value, "operand") for value in values]
    ctx.body += later
    return values


def _changes_outside(body: Sequence[Stmt]) -> bool:
    own = set()
    for stmt in walk(body):
        if isinstance(stmt, Reenter):
            return True
        if isinstance(stmt, Let) and (stmt.variable.mutable or isinstance(stmt.value, Alloc)):
            own.add(stmt.variable)
        elif isinstance(stmt, Assign) and stmt.variable not in own:
            return True
        elif isinstance(stmt, Store | Atomic | Swap | Call):
            written = stmt.writes if isinstance(stmt, Call) else [stmt.array]
            if any(array not in own or array.mutable for array in written):
                return True
    return False


def _read_name(ctx: Context, node: ast.expr, name: str) -> Value:
    frame = ctx.frame
    owner, function = frame.owner_of(name), frame.function
    free = function.obj.__code__.co_freevars
    error: type[NameError] = UnboundLocalError if owner is frame else NameError
    if owner is None or Cell(owner.key, name) not in ctx.variables:
        locate(ctx, node)
    if owner is not None:
        if owner.finished and Cell(owner.key, name) not in ctx.variables:
            ctx.refuse(f"'{name}' belongs to a call that has ended", "Pass it as an argument.")
        value = flow.current(ctx, Cell(owner.key, name))
    elif name in free:
        value = ctx.inputs.follow("cell", function, free.index(name))
    else:
        value = ctx.inputs.follow("global", function, name)
    if isinstance(value, Scalar | Array | Static):
        return value
    locate(ctx, node)
    return attributes.readable(ctx, value, error, f"name '{name}' has no value here")


def _call(ctx: Context, node: ast.Call) -> Value:
    rest = [*node.args, *(keyword.value for keyword in node.keywords)]
    if rest and isinstance(rest[0], ast.ListComp) and _makes_array(ctx, node.func):
        with ctx.within(node):
            table = ctx.call(Static(intrinsics.table), _generator(ctx, rest[0]))
        function, *values = operands(ctx, node, node.func, *rest[1:])
        values.insert(0, table)
    else:
        function, *values = operands(ctx, node, node.func, *rest)
    count = len(values) - len(node.keywords)
    named: list[tuple[str, Value]] = []
    for keyword, value in zip(node.keywords, values[count:], strict=True):
        if keyword.arg is not None:
            named.append((keyword.arg, value))
        elif isinstance(value, Keywords):
            named += zip(value.names, value.items, strict=True)
        else:
            ctx.refuse(
                "** can only pass on a helper's ** parameter", "Name the arguments one by one."
            )
    if len(dict(named)) < len(named):
        ctx.fail(TypeError, "a keyword argument was given twice")
    with ctx.within(node):
        return ctx.call(function, *values[:count], **dict(named))


def _makes_array(ctx: Context, function: ast.expr) -> bool:
    names = ast.walk(function)
    if not all(isinstance(node, ast.Name | ast.Attribute | ast.Load) for node in names):
        return False
    found = evaluate(ctx, function)
    return isinstance(found, Static) and (found.obj is np.array or found.obj is np.asarray)


def _generator(ctx: Context, node: ast.GeneratorExp | ast.ListComp) -> Generator:
    (source,) = operands(ctx, node, node.generators[0].iter)
    return Generator(
        node, ctx.frame, arrays.settle(ctx, source, "source"), ctx.memory.path(ctx.path, node)
    )


def _compare(ctx: Context, node: ast.Compare, left: Value, link: int) -> Value:
    start, op, last = len(ctx.body), node.ops[link], link == len(node.ops) - 1
    written = node.comparators[link]
    if isinstance(written, ast.Set) and isinstance(op, ast.In | ast.NotIn):
        written = ast.Tuple(written.elts)
    (right,) = operands(ctx, node, written)
    (left,) = shield(ctx, [left], start)
    if not last:
        right = arrays.settle(ctx, right, "operand")
    if isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        membership = isinstance(op, ast.In | ast.NotIn)
        holds = (
            operators.contains(ctx, right, left)
            if membership
            else operators.identical(ctx, left, right)
        )
        result: Value = boolean(holds if isinstance(op, ast.Is | ast.In) else make.negate(holds))
    else:
        result = operators.binary(ctx, OPERATORS[type(op)], left, right)
    return (
        result
        if last
        else _unless(ctx, result, False, lambda: _compare(ctx, node, right, link + 1))
    )


def _unless(ctx: Context, value: Value, decisive: bool, rest: Callable[[], Value]) -> Value:
    """The value if its truth is `decisive`, else the rest."""
    is_flag = isinstance(value, Scalar) and value.dtype == "bool"
    if not is_flag:
        value = arrays.settle(ctx, value, "operand")
    holds = operators.truth(ctx, value)
    if isinstance(value, Scalar) and is_flag:
        value = Scalar(value.kind, boolean(decisive).parts)
    return flow.choose(ctx, make.negate(holds) if decisive else holds, rest, lambda: value)


def _short_circuit(
    ctx: Context,
    both: bool,
    nodes: Sequence[ast.expr],
    value_of: Callable[[Context, ast.expr], Value],
) -> Value:
    first = value_of(ctx, nodes[0])
    if len(nodes) == 1:
        return first
    return _unless(ctx, first, not both, lambda: _short_circuit(ctx, both, nodes[1:], value_of))


def closure(ctx: Context, node: ast.FunctionDef | ast.Lambda) -> Value:
    written = [default for default in (*node.args.defaults, *node.args.kw_defaults) if default]
    defaults = (arrays.settle(ctx, value, "default") for value in operands(ctx, node, *written))
    return Closure(tuple(defaults), node, ctx.frame)


def _format_string(node: ast.expr, fields: list[ast.expr]) -> str:
    """The f-string as a pattern for `str.format`. Its expressions are added to `fields`."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_format_string(part, fields) for part in node.values)
    if isinstance(node, ast.Constant):
        return str(node.value).replace("{", "{{").replace("}", "}}")
    assert isinstance(node, ast.FormattedValue)
    fields.append(node.value)
    conversion = f"!{chr(node.conversion)}" if node.conversion >= 0 else ""
    specification = f":{_format_string(node.format_spec, fields)}" if node.format_spec else ""
    return f"{{{conversion}{specification}}}"
