"""Reshape the outer and inner loops of an explicit kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from offloom.analysis import polynomial as poly
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import Barrier, Body, Check, Expr, If, Let, Loop, Op, Stmt, Var
from offloom.ir.sketch import Sketch
from offloom.ir.teams import Team, Teamwork
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    conjuncts,
    contains,
    defined_in,
    is_stable,
    map_bodies,
    map_statements,
    substitute,
    variables,
    walk,
)
from offloom.ir.types import INDEX
from offloom.support.remarks import Refusal
from offloom.transform.fission import Divergence, Room, split_teams


def is_inner(stmt: Stmt) -> bool:
    return isinstance(stmt, Loop) and stmt.level == "inner"


def has_inner(body: Iterable[Stmt]) -> bool:
    return any(map(is_inner, walk(body)))


def map_nests(body: Body, change: Callable[[Loop], Iterable[Stmt]]) -> Body:
    """Replaces each outermost inner loop."""
    return tuple(
        new
        for stmt in body
        for new in (
            change(stmt)
            if isinstance(stmt, Loop) and is_inner(stmt)
            else (map_bodies(stmt, lambda inner: map_nests(inner, change)),)
        )
    )


def nests_in(body: Body) -> Iterator[Loop]:
    """The outermost inner loops."""
    for stmt in body:
        if isinstance(stmt, Loop) and is_inner(stmt):
            yield stmt
        else:
            yield from (loop for inner in bodies(stmt) for loop in nests_in(inner))


def map_lane_loops(body: Body, change: Callable[[Loop], Iterable[Stmt]]) -> Body:
    """Replaces each innermost inner loop."""

    def visit(loop: Loop) -> Iterable[Stmt]:
        if has_inner(loop.body):
            return (replace(loop, body=map_nests(loop.body, visit)),)
        return change(loop)

    return map_nests(body, visit)


def from_zero(stmt: Stmt) -> Iterator[Stmt]:
    if not (isinstance(stmt, Loop) and stmt.level and stmt.start != ZERO):
        yield stmt
        return
    code, index = Sketch(stmt.span), Var(stmt.index.name, INDEX)
    start = code.let("start", stmt.start)
    body = (Let(stmt.index, make.add(start, index), stmt.span), *stmt.body)
    stop = code.let("count", make.sub(stmt.stop, start))
    yield from (*code.body, replace(stmt, index=index, start=ZERO, stop=stop, body=body))


def rectangle(loop: Loop) -> tuple[list[Loop], Body]:
    """The loops of its level that nest evenly within it, and what one iteration of all does."""
    nest, own = [loop], defined_in([loop]) | assigned_in([loop])

    def inside(body: Body) -> Body:
        *before, last = body or (None,)
        if not all(isinstance(stmt, Let | Check) and not _allocates(stmt) for stmt in before):
            return body
        if isinstance(last, If) and not last.otherwise and is_stable(last.condition):
            return (*before, replace(last, then=inside(last.then)))
        if not (isinstance(last, Loop) and last.level == loop.level):
            return body
        changing = not assigned_in(last.body).isdisjoint(defined_in(before))
        if changing or not is_stable(last.stop) or own.intersection(variables(last.stop)):
            return body
        nest.append(last)
        return (*before, *inside(last.body))

    return nest, inside(loop.body)


def _allocates(stmt: Stmt) -> bool:
    return isinstance(stmt, Let) and not isinstance(stmt.variable, Var)


def collapsed(loop: Loop) -> Loop:
    """One loop for its rectangle."""
    nest, body = rectangle(loop)
    if len(nest) == 1:
        return loop
    code, flat = Sketch(loop.span), Var("flat", INDEX)
    counts = [make.op("max", own.stop, ZERO) for own in nest]
    indices = code.unravel(flat, counts, modest=False)
    code.emit(
        *(Let(own.index, at, loop.span) for own, at in zip(nest, indices, strict=True)), *body
    )
    return replace(loop, index=flat, stop=make.product(counts), body=code.body)


def in_blocks(loop: Loop, lanes: int) -> Loop:
    """An outer loop without inner ones, as groups of so many iterations."""
    group, lane, size = Var("group", INDEX), Var("lane", INDEX), const(lanes)
    position = Let(loop.index, make.add(make.mul(group, size), lane), loop.span)
    test = If(make.less(loop.index, loop.stop), loop.body, (), loop.span)
    inner = Loop(lane, ZERO, size, (position, test), loop.span, level="inner")
    groups = make.pieces(make.op("max", loop.stop, ZERO), size)
    return replace(loop, index=group, stop=groups, body=(inner,))


def split_at_barriers(loop: Loop, failure: int) -> Body:
    """An inner loop as several, between which its variables wait in arrays."""
    if not contains(loop.body, Barrier):
        return (loop,)
    loop = collapsed(loop)
    lanes = Lanes(loop)
    for stmt in walk(loop.body):
        if bodies(stmt) and contains([stmt], Barrier) and (is_inner(stmt) or lanes.part_at(stmt)):
            raise Divergence(Refusal(stmt.span, "lanes go different ways around a barrier"))
    team = Team(Var("lanes", INDEX), make.op("max", loop.stop, ZERO), is_counted=True)
    plain = Loop(loop.index, ZERO, team.size, loop.body, loop.span)
    parts = split_teams((plain,), Teamwork({loop.index: team}), Room(1, 1, True, failure))

    def relabel(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop) and stmt.declared:
            yield Loop(stmt.index, stmt.start, stmt.stop, stmt.body, stmt.span, level="inner")
        elif not (isinstance(stmt, Let) and stmt.variable is team.size):
            yield stmt

    parts = substitute(map_statements(parts, relabel), {team.size: team.wanted})
    return (If(make.less(ZERO, loop.stop), parts, (), loop.span),)


def linear_in(index: Var, value: Expr) -> tuple[int, Expr] | None:
    """The factor and the rest, if an index is a constant times this one plus what lacks it."""
    if value.type is not INDEX:
        return None
    symbols = Symbols(on_wrap=lambda _: None)
    factor, rest = poly.split(symbols.polynomial(value), symbols.rank(index))
    size = poly.value_of(factor)
    if size is None or any(index in symbols.table[r].variables for r in poly.unknowns(rest)):
        return None
    return size, symbols.expression(rest)


def limit_of(index: Var, condition: Expr) -> tuple[bool, Expr] | None:
    """Whether the comparison bounds the index from above, and the first value past the bound."""
    if not (isinstance(condition, Op) and condition.name in ("lt", "le")):
        return None
    left, right = condition.args
    found = linear_in(index, make.sub(right, left)) if left.type is INDEX else None
    if found is None or abs(found[0]) != 1:
        return None
    slack = found[1] if condition.name == "lt" else make.add(found[1], ONE)
    return (True, slack) if found[0] < 0 else (False, make.sub(ONE, slack))


def narrowed(loop: Loop) -> Loop:
    """A loop that is all one test of its index skips the iterations that fail it."""
    match loop.body:
        case (If(condition, then, ()),) if is_stable(condition):
            start, stop, rest = loop.start, loop.stop, []
            for part in conjuncts(condition):
                sides = [part]
                if isinstance(part, Op) and part.name == "eq" and loop.index in variables(part):
                    sides = [make.at_most(*part.args), make.at_most(*part.args[::-1])]
                limits = [limit_of(loop.index, side) for side in sides]
                rest += [part] * (None in limits)
                for is_upper, limit in filter(None, limits):
                    stop = make.op("min", stop, limit) if is_upper else stop
                    start = start if is_upper else make.op("max", start, limit)
            body = (If(make.all_of(*rest), then, (), loop.span),) if rest else then
            shorter = replace(loop, start=start, stop=stop, body=body)
            return shorter if rest else narrowed(shorter)
    return loop
