"""Cut the one long reduction in a nest's body into segments, which a second nest puts together."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.reductions import COMPANION, ORDERED, identity, merges
from offloom.ir import make
from offloom.ir.nodes import Assign, Body, Check, Expr, Let, Load, Loop, Reduction, Store, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import defined_in, free_in, has_loop, is_stable, variables
from offloom.ir.types import INDEX
from offloom.transform.nests import Nest


class Parts(NamedTuple):
    """A body, cut around its only loop."""

    before: Body
    loop: Loop
    after: Body


def around_only_loop(nest: Nest) -> Parts | None:
    """The loop must have the same bounds in every iteration, and write no array."""
    match [stmt for stmt in nest.body if has_loop([stmt])]:
        case [Loop(start=start, stop=stop) as loop] if is_stable(start) and is_stable(stop):
            at, own = nest.body.index(loop), defined_in([nest.as_loop()])
            if own.isdisjoint(variables(start, stop)) and not written_in(loop.body):
                return Parts(nest.body[:at], loop, nest.body[at + 1 :])
    return None


def can_segment(nest: Nest, parts: Parts, aliases: Aliases) -> bool:
    reductions, written = parts.loop.reductions, written_in(nest.body)
    first = (*_needed_before(parts), parts.loop)
    return (
        parts.loop.parallel
        and bool(reductions)
        and not nest.reductions
        and all(operator not in (*ORDERED, COMPANION) for _, operator in reductions)
        and all(isinstance(stmt, Let | Assign | Store | Check) for stmt in parts.before)
        and not any(target in free_in(first[:-1]) for target, _ in reductions)
        and not any(aliases.may_touch(a.array, b) for a in accesses_in(first) for b in written)
    )


def _needed_before(parts: Parts) -> Body:
    targets = {target for target, _ in parts.loop.reductions}
    return tuple(
        stmt
        for stmt in parts.before
        if not isinstance(stmt, Store) and getattr(stmt, "variable", None) not in targets
    )


def segment(nest: Nest, parts: Parts, count: Expr, host: Sketch) -> tuple[Nest, Nest]:
    """Into `count` segments. The first nest has them as its outermost loop."""
    loop, span = parts.loop, parts.loop.span
    size = host.let("size", make.pieces(make.trips(loop.start, loop.stop), count))
    number = Var("segment", INDEX)
    place = (*(make.sub(outer.index, outer.start) for outer in nest.loops), number)
    first, partials = Sketch(span), {}
    first.emit(*_needed_before(parts))
    for target, operator in loop.reductions:
        assert isinstance(target, Var)
        array = host.array(
            "partials", target.type, (*nest.counts, count), "global", home="partials"
        )
        partials[target] = Load(array, place)
        first.emit(Let(target, identity(operator, target.type), span))
    start = first.let("start", make.add(loop.start, make.mul(number, size)))
    first.emit(replace(loop, start=start, stop=make.op("min", make.add(start, size), loop.stop)))
    for target, element in partials.items():
        first.store(element.array, place, target)
    merge = merging(loop.reductions, partials, number, count, loop)
    return (
        Nest((replace(merge, body=(), reductions=()), *nest.loops), first.body),
        replace(nest, body=(*parts.before, merge, *parts.after)),
    )


def merging(
    reductions: tuple[Reduction, ...], partials: dict[Var, Load], part: Var, count: Expr, loop: Loop
) -> Loop:
    """The loop that reduces the results of the parts of `loop` into their targets."""
    body = merges(loop, partials, reductions)
    return Loop(part, make.ZERO, count, body, loop.span, parallel=True, reductions=reductions)
