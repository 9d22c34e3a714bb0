"""Walk and rewrite the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from types import UnionType
from typing import Any, TypeVar, cast

from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Call,
    Check,
    Enqueue,
    Expr,
    Extent,
    Fail,
    If,
    Launch,
    Leave,
    Let,
    Load,
    Loop,
    Op,
    Poll,
    Prefetch,
    Reduction,
    Reenter,
    Release,
    Repeat,
    Return,
    Shuffle,
    Source,
    Stmt,
    Store,
    Stride,
    Swap,
    Use,
    Var,
    Variable,
    View,
    next_serial,
)

S = TypeVar("S", bound=Source)
Rule = Callable[[Any], Any]
"""Maps any node of an expression to its replacement, or to itself."""


def children(node: Source) -> tuple[Source, ...]:
    if isinstance(node, Op):
        return node.args
    if isinstance(node, Load):
        return (node.array, *node.indices)
    if isinstance(node, Extent | Stride):
        return (node.array,)
    if isinstance(node, Alloc):
        return node.shape
    if isinstance(node, View):
        return (node.base, *node.origin, *node.shape, *node.strides)
    return ()


def nodes(*roots: Source) -> list[Source]:
    """The expressions and all that they contain."""
    found = list(roots)
    for node in found:
        kind = type(node)
        if kind is not Var and kind is not ArrayVar:
            found += children(node)
    return found


def variables(*roots: Source) -> list[Variable]:
    return [node for node in nodes(*roots) if type(node) is Var or type(node) is ArrayVar]


def is_stable(expr: Source) -> bool:
    """Whether it has one value wherever it is in scope: no loads and no mutable variables."""
    return not any(
        type(node) is Load or ((type(node) is Var or type(node) is ArrayVar) and node.mutable)
        for node in nodes(expr)
    )


def operands(stmt: Stmt) -> tuple[Source, ...]:
    """What the statement itself evaluates, apart from its bodies."""
    match stmt:
        case Let() | Assign():
            return () if stmt.value is None else (stmt.value,)
        case Store() | Atomic():
            return (stmt.array, *stmt.indices, stmt.value)
        case Swap():
            return (stmt.array, *stmt.indices, stmt.expected, stmt.value)
        case If():
            return (stmt.condition,)
        case Loop():
            return (stmt.start, stmt.stop)
        case Check():
            return (stmt.condition, *stmt.values)
        case Return() | Call() | Fail():
            return stmt.values
        case Launch():
            return (stmt.count,)
        case Release():
            return (stmt.array,)
        case Poll():
            return (stmt.work,)
        case Prefetch():
            return (stmt.place,)
        case Use():
            return (stmt.array, *(end for ends in stmt.section for end in ends))
        case Enqueue():
            return (*stmt.arguments, stmt.groups, stmt.lanes, stmt.rows, *stmt.sizes)
        case Shuffle():
            return (stmt.value, stmt.source)
    return ()


_WITH_BODY = (Loop, Repeat, Block, Launch)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, _WITH_BODY):
        return (stmt.body,)
    return (stmt.then, stmt.otherwise) if isinstance(stmt, If) else ()


def walk(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement at any depth, in program order."""
    pending = list(body)[::-1]
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in reversed(bodies(stmt)):
            pending += reversed(inner)


def introduced(stmt: Stmt) -> tuple[Variable, ...]:
    if isinstance(stmt, Let | Shuffle | Swap):
        return (stmt.variable,)
    if isinstance(stmt, Atomic):
        return (stmt.variable,) if stmt.variable else ()
    if isinstance(stmt, Loop | Launch):
        return (stmt.index,)
    return stmt.results if isinstance(stmt, Call) else ()


def defined_in(body: Iterable[Stmt]) -> set[Variable]:
    return {variable for stmt in walk(body) for variable in introduced(stmt)}


def allocations(stmts: Iterable[Stmt]) -> dict[Variable, Let]:
    """Those of the statements that give new memory to a variable for good, by variable."""
    return {
        stmt.variable: stmt
        for stmt in stmts
        if isinstance(stmt, Let) and isinstance(stmt.value, Alloc) and not stmt.variable.mutable
    }


def assigned_in(body: Iterable[Stmt]) -> set[Variable]:
    return {stmt.variable for stmt in walk(body) if isinstance(stmt, Assign)}


def written_arrays(body: Iterable[Stmt]) -> set[ArrayVar]:
    """By their elements."""
    return {stmt.array for stmt in walk(body) if isinstance(stmt, Store | Atomic | Swap)}


def nodes_in(body: Iterable[Stmt]) -> list[Source]:
    return nodes(*(operand for stmt in walk(body) for operand in operands(stmt)))


def used_in(body: Iterable[Stmt]) -> list[Variable]:
    """Each use of a variable. Being assigned is not a use."""
    return variables(*(operand for stmt in walk(body) for operand in operands(stmt)))


def free_in(body: Body) -> list[Variable]:
    """What the statements use or assign but do not introduce, in order of appearance."""
    inner = defined_in(body)
    changed = (stmt.variable for stmt in walk(body) if isinstance(stmt, Assign))
    return [v for v in dict.fromkeys((*used_in(body), *changed)) if v not in inner]


def contains(body: Iterable[Stmt], kinds: type | UnionType) -> bool:
    return any(isinstance(stmt, kinds) for stmt in walk(body))


def has_loop(body: Iterable[Stmt]) -> bool:
    return contains(body, Loop | Repeat)


def early_exit(body: Body) -> Leave | Return | None:
    """A statement that leaves the body other than by an error or by reaching its end."""
    labels = set()
    for stmt in walk(body):
        if isinstance(stmt, Block):
            labels.add(stmt.label)
        elif (isinstance(stmt, Leave) and stmt.label not in labels) or (
            isinstance(stmt, Return) and not stmt.error
        ):
            return stmt
    return None


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    if isinstance(stmt, _WITH_BODY):
        body = change(stmt.body)
        return stmt if body == stmt.body else replace(stmt, body=body)
    if isinstance(stmt, If):
        then, otherwise = change(stmt.then), change(stmt.otherwise)
        if then != stmt.then or otherwise != stmt.otherwise:
            return If(stmt.condition, then, otherwise, stmt.span)
    return stmt


def with_less(loop: Loop, body: Body) -> Loop:
    """The loop around what is left of its body, without the reductions that have gone."""
    changed = assigned_in(body) | written_arrays(body)
    kept = tuple(reduction for reduction in loop.reductions if reduction.target in changed)
    return replace(loop, body=body, reductions=kept)


def map_statements(body: Body, change: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replaces each statement by any number of others, innermost first."""

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in change(map_bodies(stmt, visit)))

    return visit(body)


def rewrite(node: S, rule: Rule) -> S:
    """Applies the rule to every part of an expression, leaves first."""
    new: Any = node
    if isinstance(node, Op):
        args = _rewrite_all(node.args, rule)
        if args is not node.args:
            new = Op(node.name, args, node.type)
    elif isinstance(node, Load):
        array, indices = rule(node.array), _rewrite_all(node.indices, rule)
        if array is not node.array or indices is not node.indices:
            new = Load(array, indices)
    elif isinstance(node, Extent | Stride):
        new = type(node)(rule(node.array), node.axis)
    elif isinstance(node, Alloc):
        new = replace(node, shape=_rewrite_all(node.shape, rule))
    elif isinstance(node, View):
        parts = (_rewrite_all(part, rule) for part in (node.origin, node.shape, node.strides))
        new = View(rule(node.base), *parts)
    return cast(S, rule(new))


def _rewrite_all(parts: tuple[S, ...], rule: Rule) -> tuple[S, ...]:
    new = [rewrite(part, rule) for part in parts]
    for before, after in zip(parts, new, strict=True):
        if before is not after:
            return tuple(new)
    return parts


def rewrite_operands(stmt: Stmt, rule: Rule) -> Stmt:
    """Rewrites what the statement itself evaluates. A stored element is offered as a `Load`."""
    match stmt:
        case Let() | Assign() if stmt.value is not None:
            value = rewrite(stmt.value, rule)
            return stmt if value is stmt.value else type(stmt)(stmt.variable, value, stmt.span)
        case Store():
            place = rewrite(Load(stmt.array, stmt.indices), rule)
            value = rewrite(stmt.value, rule)
            if isinstance(place, Var):
                return Assign(place, value, stmt.span)
            return Store(place.array, place.indices, value, stmt.span)
        case If():
            return If(rewrite(stmt.condition, rule), stmt.then, stmt.otherwise, stmt.span)
        case Loop():
            return replace(stmt, start=rewrite(stmt.start, rule), stop=rewrite(stmt.stop, rule))
        case Check():
            condition, values = rewrite(stmt.condition, rule), _rewrite_all(stmt.values, rule)
            return Check(condition, stmt.outcome, values, stmt.span, stmt.deferrable)
        case Return() | Fail():
            return replace(stmt, values=_rewrite_all(stmt.values, rule))
        case Call():
            values, writes = _rewrite_all(stmt.values, rule), _rewrite_all(stmt.writes, rule)
            return replace(stmt, values=values, writes=writes)
        case Launch():
            return replace(stmt, count=rewrite(stmt.count, rule))
        case Release():
            return Release(rule(stmt.array), stmt.span)
        case Poll():
            return Poll(rewrite(stmt.work, rule), stmt.span)
        case Prefetch():
            return Prefetch(rewrite(stmt.place, rule), stmt.span)
        case Use():
            section = tuple((rewrite(a, rule), rewrite(b, rule)) for a, b in stmt.section)
            return replace(stmt, array=rule(stmt.array), section=section)
        case Enqueue():
            arguments, sizes = _rewrite_all(stmt.arguments, rule), _rewrite_all(stmt.sizes, rule)
            groups, lanes, rows = _rewrite_all((stmt.groups, stmt.lanes, stmt.rows), rule)
            return Enqueue(stmt.kernel, arguments, groups, lanes, rows, sizes, stmt.span)
        case Atomic():
            place, value = rewrite(Load(stmt.array, stmt.indices), rule), rewrite(stmt.value, rule)
            return replace(stmt, array=place.array, indices=place.indices, value=value)
        case Swap():
            place = rewrite(Load(stmt.array, stmt.indices), rule)
            expected, value = _rewrite_all((stmt.expected, stmt.value), rule)
            return Swap(stmt.variable, place.array, place.indices, expected, value, stmt.span)
        case Shuffle():
            return replace(stmt, value=rewrite(stmt.value, rule), source=rewrite(stmt.source, rule))
    return stmt


def rewrite_body(body: Body, rule: Rule) -> Body:
    return map_statements(body, lambda stmt: (rewrite_operands(stmt, rule),))


def replacing(replacements: Mapping[Any, Source]) -> Rule:
    return lambda node: replacements.get(node, node)


def substitute(body: Body, replacements: Mapping[Any, Source]) -> Body:
    """Replaces variables or whole expressions. Assignments follow their variable."""
    rule = replacing(replacements)

    def change(original: Stmt) -> Iterator[Stmt]:
        stmt = rewrite_operands(original, rule)
        if (
            isinstance(stmt, Assign | Let | Shuffle | Swap | Atomic)
            and stmt.variable in replacements
        ):
            target = rule(stmt.variable)
            if isinstance(target, Load):
                yield Store(target.array, target.indices, cast(Any, stmt.value), stmt.span)
                return
            stmt = replace(stmt, variable=target)
        elif isinstance(stmt, Loop):
            reductions, scans = (
                tuple(Reduction(rule(target), operator) for target, operator in group)
                for group in (stmt.reductions, stmt.scans)
            )
            index, apart = rule(stmt.index), _rewrite_all(stmt.apart, rule)
            stmt = replace(stmt, index=index, reductions=reductions, scans=scans, apart=apart)
        elif isinstance(stmt, Launch):
            stmt = replace(stmt, index=rule(stmt.index))
        elif isinstance(stmt, Call):
            stmt = replace(stmt, results=tuple(map(rule, stmt.results)))
        yield stmt

    return map_statements(body, change)


def clone(body: Body, replacements: Mapping[Any, Source] | None = None) -> Body:
    """A copy with variables and labels of its own, which can stand beside the original."""
    fresh: dict[Any, Source] = dict(replacements or {})
    labels = {}
    for stmt in walk(body):
        for variable in introduced(stmt):
            fresh[variable] = replace(variable, serial=next_serial())
        if isinstance(stmt, Block):
            labels[stmt.label] = next_serial()

    def renew(stmt: Stmt) -> tuple[Stmt]:
        if isinstance(stmt, Block | Leave | Reenter) and stmt.label in labels:
            return (replace(stmt, label=labels[stmt.label]),)
        # Passes tell statements apart by identity, so none may stand in two places.
        return (replace(stmt) if stmt in originals else stmt,)

    originals = set(walk(body))
    return map_statements(substitute(body, fresh), renew)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Op) and condition.name == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]
