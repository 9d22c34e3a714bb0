"""Unroll an outer loop and merge the copies' inner loops, so that one pass serves several rows.

The rows then share what they all read or update, and their chains of dependent operations overlap.
Each row's arithmetic stays the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from offloom.analysis.accesses import accesses_in, contents_used
from offloom.ir import make
from offloom.ir.make import ZERO, add, const, mul, sub
from offloom.ir.nodes import (
    Body,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Reduction,
    Stmt,
    Store,
    Var,
    Variable,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    bodies,
    clone,
    defined_in,
    has_loop,
    map_bodies,
    operands,
    replacing,
    rewrite,
    substitute,
    variables,
)
from offloom.ir.types import INDEX
from offloom.transform.jam import differing
from offloom.transform.promote import with_held


@contextmanager
def strips(loop: Loop, rows: int, code: Sketch, when: Expr = make.TRUE) -> Iterator[list[Expr]]:
    """Gives the indices of one strip. The iterations that are left over follow as they were."""
    start = code.let("start", loop.start)
    stop = code.let("stop", make.op("max", loop.stop, start))
    count = code.let(
        "strips", make.select(when, make.op("quotient", sub(stop, start), const(rows)), ZERO)
    )
    with code.loop("strip", ZERO, count) as strip:
        first = code.let("first", add(start, mul(strip, const(rows))))
        yield [add(first, const(row)) for row in range(rows)]
    code.emit(*clone((replace(loop, start=add(start, mul(count, const(rows))), stop=stop),)))


def merged_loops(loop: Loop) -> list[Loop]:
    """The innermost loops that `side_by_side` would merge."""
    own = differing(loop)

    def visit(body: Body) -> Iterator[Loop]:
        for stmt in body:
            if not _is_merged(stmt, own):
                continue
            if isinstance(stmt, Loop) and not has_loop(stmt.body):
                yield stmt
            for inner in bodies(stmt):
                yield from visit(inner)

    return list(visit(loop.body))


def _is_merged(stmt: Stmt, own: set[Variable]) -> bool:
    return (
        isinstance(stmt, Loop | If)
        and has_loop([stmt])
        and own.isdisjoint(contents_used(*operands(stmt)))
    )


def side_by_side(loop: Loop, rows: int) -> Body:
    """For a parallel loop, in which nothing jumps."""
    own, code = differing(loop), Sketch(loop.span)
    private = sorted(own & defined_in(loop.body), key=lambda variable: variable.serial)
    targets = {target for target, _ in loop.reductions}

    def merged(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, Let) and stmt.variable not in own:
                result.append(stmt)
            elif not _is_merged(stmt, own):
                for names in renamings:
                    result += (clone if bodies(stmt) else tuple)(substitute((stmt,), names))
            elif isinstance(changed := map_bodies(stmt, merged), Loop):
                result.append(_with_marks(changed, renamings, targets, own))
            else:
                result.append(changed)
        return tuple(result)

    with strips(loop, rows, code) as indices:
        renamings: list[dict[Any, Any]] = [
            {v: replace(v, serial=next_serial()) for v in private} | {loop.index: index}
            for index in indices
        ]
        code.emit(*merged(loop.body))
    return code.body


def _with_marks(
    loop: Loop, renamings: Sequence[dict[Any, Any]], targets: set[Variable], own: set[Variable]
) -> Loop:
    """Of a merged loop. An element that all rows update is held in a variable meanwhile."""
    reductions = (
        Reduction(names.get(target, target), operator)
        for target, operator in loop.reductions
        for names in renamings
    )
    loop = replace(loop, reductions=tuple(dict.fromkeys(reductions)))
    places = {Load(a.array, a.indices) for a in accesses_in(loop.body) if a.array in targets}
    certain = {Load(s.array, s.indices) for s in loop.body if isinstance(s, Store)}
    local = defined_in(loop.body) | own
    if not places:
        return loop
    if (
        places <= certain
        and len(places) == len({place.array for place in places})
        and all(local.isdisjoint(variables(*place.indices)) for place in places)
    ):
        ordered = sorted(places, key=lambda place: place.array.serial)
        return replace(loop, body=with_held(loop.body, ordered, loop.span))
    return replace(loop, parallel=False, vector=False, reductions=())


def staggered(loop: Loop, at: int, rows: int, lag: int, when: Expr) -> Body:
    """Each row of the inner loop at `loop.body[at]` runs `lag` iterations behind the one above."""
    code = Sketch(loop.span)
    with strips(loop, rows, code, when) as indices:
        copies = [clone(loop.body, {loop.index: index}) for index in indices]
        inner = loop.body[at]
        assert isinstance(inner, Loop)
        shifts = [const(row * lag) for row in range(rows)]
        starts, stops = (
            [
                add(rewrite(end, replacing({loop.index: i})), s)
                for i, s in zip(indices, shifts, strict=True)
            ]
            for end in (inner.start, inner.stop)
        )
        low = code.let("low", reduce(partial(make.op, "max"), starts))
        high = code.let("high", make.op("max", reduce(partial(make.op, "min"), stops), low))
        index, together = Var(inner.index.name, INDEX), list[Stmt]()
        tails: list[Stmt] = []
        for body, shift in zip(copies, shifts, strict=True):
            own = body[at]
            assert isinstance(own, Loop)
            head = replace(own, stop=make.op("min", own.stop, sub(low, shift)), rare=True)
            tail = replace(own, start=make.op("max", own.start, sub(high, shift)), rare=True)
            code.emit(*body[:at], *clone((head,)))
            together += clone(own.body, {own.index: sub(index, shift)})
            tails += (tail, *body[at + 1 :])
        code.emit(Loop(index, low, high, tuple(together), inner.span), *tails)
    return code.body
