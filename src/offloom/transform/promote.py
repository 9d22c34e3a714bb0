"""Keep an element that an innermost loop updates again and again in a variable."""

from __future__ import annotations

from itertools import takewhile

from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Body,
    Call,
    Check,
    Let,
    Load,
    Loop,
    Return,
    Stmt,
    Store,
    Use,
    Var,
)
from offloom.ir.traverse import early_exit, is_stable, substitute, variables, walk
from offloom.transform.invariants import unless_empty


def promote(loop: Loop, facts: Facts, aliases: Aliases) -> Body:
    """Only stores that every iteration reaches count, so their subscripts are known to be valid."""

    def is_simple(stmt: Stmt) -> bool:
        return isinstance(stmt, Let | Assign | Store)

    def shows_array(stmt: Stmt) -> bool:
        shown = stmt.values if isinstance(stmt, Check | Return) else ()
        return isinstance(stmt, Call | Use) or any(isinstance(value, ArrayVar) for value in shown)

    stores = [
        s
        for s in takewhile(is_simple, loop.body)
        if isinstance(s, Store) and loop.index not in variables(*s.indices)
    ]
    if not stores or early_exit(loop.body) or any(map(shows_array, walk(loop.body))):
        return (loop,)
    dependences = Dependences(loop, facts, aliases)
    held: dict[Load, Var] = {}
    for access in dependences.accesses:
        place = Load(access.array, access.indices)
        if access.stmt not in stores or not access.writes or place in held:
            continue
        if not all(map(is_stable, access.indices)) or dependences.varying.intersection(
            variables(place)
        ):
            continue
        others = (
            a for a in dependences.accesses if (a.array, a.indices) != (place.array, place.indices)
        )
        if all(dependences.never_touches(access, other) for other in others):
            held[place] = Var(place.array.name, place.type, mutable=True)
    if not held:
        return (loop,)
    body: Body = (
        *(Let(variable, place, loop.span) for place, variable in held.items()),
        Loop(
            loop.index,
            loop.start,
            loop.stop,
            substitute(loop.body, held),
            loop.span,
            loop.unordered,
        ),
        *(
            Store(place.array, place.indices, variable, loop.span)
            for place, variable in held.items()
        ),
    )
    return (unless_empty(loop, body),)
