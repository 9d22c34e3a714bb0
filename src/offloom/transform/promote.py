"""Keep an element that is updated again and again in a variable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import combine, identity
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Call,
    Check,
    Let,
    Load,
    Loop,
    Reduction,
    Return,
    Stmt,
    Store,
    Use,
    Var,
)
from offloom.ir.traverse import (
    assigned_in,
    defined_in,
    early_exit,
    is_stable,
    substitute,
    variables,
    walk,
)
from offloom.ir.types import INDEX
from offloom.support.span import Span
from offloom.transform.invariants import exists, unless_empty


def with_held(
    body: Body, places: Sequence[Load], span: Span, reductions: Sequence[Reduction] = ()
) -> Body:
    """An array among the `reductions` of the loops around must remain one: it gets a part."""
    operators, first, last = dict(reductions), list[Stmt](), list[Stmt]()
    held: dict[Any, Var] = {p: Var(p.array.name, p.type, mutable=True) for p in places}
    for place, variable in held.items():
        operator = operators.get(place.array)
        first.append(Let(variable, identity(operator, place.type) if operator else place, span))
        total = combine(operator, place, variable) if operator else variable
        last.append(Store(place.array, place.indices, total, span))
    return *first, *substitute(body, held), *last


def _is_opaque(body: Body) -> bool:
    def shows_array(stmt: Stmt) -> bool:
        shown = stmt.values if isinstance(stmt, Check | Return) else ()
        return isinstance(stmt, Call | Use) or any(isinstance(value, ArrayVar) for value in shown)

    return bool(early_exit(body)) or any(map(shows_array, walk(body)))


def promote(stmt: Loop | Block, around: Sequence[Loop], facts: Facts, aliases: Aliases) -> Body:
    """For an innermost loop, or the block that it can leave. `around` are the parallel loops.

    An element that may never be stored must exist, and be no other thread's to store.
    """
    once = Loop(Var("once", INDEX), make.ZERO, make.ONE, (stmt,), stmt.span)
    loop = stmt if isinstance(stmt, Loop) else once
    own = defined_in([loop])
    stores = [
        s for s in walk(loop.body) if isinstance(s, Store) and own.isdisjoint(variables(*s.indices))
    ]
    if not stores or _is_opaque(loop.body):
        return (stmt,)
    certain = set(takewhile(lambda s: isinstance(s, Let | Assign | Store), loop.body))
    dependences, held = Dependences(loop, facts, aliases), list[Load]()
    for access in dependences.accesses:
        place = Load(access.array, access.indices)
        if access.stmt not in stores or not access.writes or place in held:
            continue
        if not all(map(is_stable, access.indices)) or dependences.varying.intersection(
            variables(place)
        ):
            continue
        if access.stmt not in certain and not (
            exists(place, facts) and all(_owns(outer, place, aliases) for outer in around)
        ):
            continue
        others = (a for a in dependences.accesses if Load(a.array, a.indices) != place)
        if all(dependences.never_touches(access, other) for other in others):
            held.append(place)
    if not held:
        return (stmt,)
    reductions = [reduction for outer in around for reduction in outer.reductions]
    body = with_held((_unmarked(stmt),), held, stmt.span, reductions)
    return body if isinstance(stmt, Block) else (unless_empty(loop, body),)


def _unmarked(stmt: Stmt) -> Stmt:
    if isinstance(stmt, Block):
        return replace(stmt, body=tuple(map(_unmarked, stmt.body)))
    return replace(stmt, parallel=False, reductions=()) if isinstance(stmt, Loop) else stmt


def _owns(loop: Loop, place: Load, aliases: Aliases) -> bool:
    """Whether only the iteration at hand can write the element."""
    writes = [
        a for a in accesses_in(loop.body) if a.writes and aliases.may_touch(a.array, place.array)
    ]
    return any(
        index is loop.index
        and not any(aliases.may_share(a.array, place.array) for a in writes)
        and all(a.indices[axis] is index for a in writes)
        for axis, index in enumerate(place.indices)
    )


def hold_within_iteration(loop: Loop, aliases: Aliases) -> Loop:
    """For the elements that an iteration stores more than once, as unrolled sums do."""
    stores = Counter(Load(s.array, s.indices) for s in loop.body if isinstance(s, Store))
    repeated = [place for place, count in stores.items() if count > 1]
    if not repeated or _is_opaque(loop.body):
        return loop
    used = {Load(a.array, a.indices) for a in accesses_in(loop.body)}
    own = defined_in(loop.body) | assigned_in(loop.body)
    held = [
        place
        for place in repeated
        if all(map(is_stable, place.indices))
        and own.isdisjoint(variables(place))
        and not any(aliases.may_touch(place.array, other.array) for other in used - {place})
    ]
    is_safe = all(stmt.deferrable for stmt in walk(loop.body) if isinstance(stmt, Check))
    return replace(loop, body=with_held(loop.body, held, loop.span)) if is_safe else loop
