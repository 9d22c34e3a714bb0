"""Skip the iterations of a search that do nothing, by testing growing blocks of them in parallel.

A search only works out numbers until a test makes it leave or a check fails. The least index at
which that happens is a reduction. The loop itself then runs just that iteration and the one before,
which sets the variables that it leaves behind.
"""

from __future__ import annotations

from dataclasses import replace

from offloom.ir import make
from offloom.ir.make import ONE, add, const
from offloom.ir.nodes import (
    Assign,
    Block,
    Body,
    Check,
    Expr,
    If,
    Leave,
    Let,
    Loop,
    Reduction,
    Repeat,
    Return,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, clone, early_exit, has_loop, operands, variables

_LARGEST_BLOCK = const(2**22)


def _stops_if(stmt: Stmt) -> Expr | None:
    match stmt:
        case If(condition, (*_, Leave() | Return()), ()) if not has_loop([stmt]):
            return condition
        case Check(condition):
            return make.negate(condition)
    return None


def is_search(loop: Loop) -> bool:
    changed = assigned_in(stmt for stmt in loop.body if _stops_if(stmt) is None)
    return bool(early_exit(loop.body)) and all(
        changed.isdisjoint(variables(*operands(stmt)))
        and (
            _stops_if(stmt) is not None
            or (isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var))
        )
        for stmt in loop.body
    )


def _probe(body: Body, index: Var, found: Var) -> Body:
    """What follows a test may rely on it, so it runs only if the loop would go on."""
    rest: Body = ()
    for stmt in reversed(body):
        if (stops := _stops_if(stmt)) is not None:
            here = make.op("min", found, make.select(stops, index, const(index.type.highest)))
            going = (If(make.negate(stops), rest, (), stmt.span),) if rest else ()
            rest = Assign(found, here, stmt.span), *going
        elif rest and isinstance(stmt, Let):
            rest = stmt, *rest
    return rest


def in_growing_blocks(loop: Loop, one_by_one: int, first_block: int) -> Body:
    """After so many iterations as they were, since many searches end at once."""
    code, label, span = Sketch(loop.span), next_serial(), loop.span
    start, stop = code.let("start", loop.start), code.let("stop", loop.stop)
    if one_by_one:
        middle = code.let("middle", make.op("min", add(start, const(one_by_one)), stop))
        code.emit(*clone((replace(loop, start=start, stop=middle, rare=True),)))
        start = middle
    found, size = code.mutable("first", start), code.mutable("size", const(first_block))
    with code.aside() as round:
        low = code.let("low", found)
        high = code.let("high", add(low, make.op("min", size, make.trips(low, stop))))
        code.assign(found, high)
        probe = _probe(loop.body, loop.index, found)
        marks = {"parallel": True, "reductions": (Reduction(found, "min"),)}
        code.emit(*clone((Loop(loop.index, low, high, probe, span, **marks),)))  # type: ignore[arg-type]
        with code.when(make.any_of(make.less(found, high), make.at_most(stop, high))):
            code.emit(Leave(label, span))
        code.assign(size, make.op("min", add(size, size), _LARGEST_BLOCK))
    with code.when(make.less(start, stop)):
        code.emit(Block(label, (Repeat(tuple(round), span),), span))
        low = code.let("low", make.op("max", make.sub(found, ONE), start))
        high = code.let("high", make.op("min", add(found, ONE), stop))
        code.emit(replace(loop, start=low, stop=high, rare=True))
    return code.body
