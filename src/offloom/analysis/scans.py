"""Scans: loops whose iterations are ordered only by running totals, which they may also read.

What an iteration adds to the totals must not depend on them, nor on what the loop writes. Then the
increments can be worked out and summed first, after which the iterations are independent. This
covers `cumsum`, and `out[count] = x; count += 1`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from offloom.analysis.accesses import Access, contents_used
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import ORDERED, operator_of, precise_sums
from offloom.ir import make
from offloom.ir.nodes import (
    Assign,
    Body,
    Check,
    Expr,
    If,
    Let,
    Loop,
    Reduction,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    defined_in,
    introduced,
    map_statements,
    operands,
    replacing,
    rewrite,
    walk,
)


def running_totals(loop: Loop, facts: Facts, aliases: Aliases) -> tuple[Reduction, ...]:
    """None at all unless the loop is a scan."""
    carried = assigned_in(loop.body) - defined_in(loop.body)
    if not carried or not all(
        isinstance(stmt, Store | Check | If | Loop)
        or (isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var))
        for stmt in walk(loop.body)
    ):
        return ()
    written = written_in(loop.body)
    dependences = Dependences(loop, facts, aliases)
    groups = dependences.by_array()
    if any(aliases.may_share(array, other) for array in written for other in groups):
        return ()
    late, precise = _Late(loop.body, carried), precise_sums(loop.body)
    operators: dict[Variable, set[str | None]] = {total: set() for total in carried}
    for update in walk(loop.body):
        if isinstance(update, Assign) and (total := update.variable) in carried:
            assert isinstance(total, Var) and isinstance(update.value, Expr)
            is_early = update not in late.controlled and late.parts(update) <= {total}
            may_reorder = not total.type.is_float or total in precise
            found = operator_of(update.value, total, total)
            operators[total].add(found if is_early and may_reorder else None)
    if any(len(names) > 1 or names & {None, "", *ORDERED} for names in operators.values()):
        return ()
    totals = tuple(
        Reduction(t, str(*operators[t])) for t in sorted(carried, key=lambda v: v.serial)
    )
    for array in written:
        if dependences.between(groups[array], groups[array]) is not None and not any(
            operator == "add" and _fills_in_turn(groups[array], loop.body, total, facts)
            for total, operator in totals
        ):
            return ()
    return totals


def increments(body: Body, totals: Collection[Variable]) -> Body:
    """The part of a scan's body that updates its totals, and writes nothing."""
    late = _Late(body, totals)

    def keep(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Assign) and stmt.variable in totals:
            yield stmt
        elif isinstance(stmt, Let | Assign):
            yield from [stmt] * (stmt.variable not in late.variables)
        elif isinstance(stmt, Loop) and not late.parts(stmt):
            yield Loop(stmt.index, stmt.start, stmt.stop, stmt.body, stmt.span)
        elif not isinstance(stmt, Store) and not late.parts(stmt):
            yield stmt

    return map_statements(body, keep)


class _Late:
    """What cannot be worked out before the totals are known."""

    def __init__(self, body: Body, totals: Collection[Variable]) -> None:
        self.variables: set[Any] = {*totals, *written_in(body)}
        self.controlled: set[Stmt] = set()
        known = -1
        while known < len(self.variables) + len(self.controlled):
            known = len(self.variables) + len(self.controlled)
            for stmt in walk(body):
                if stmt in self.controlled or self.parts(stmt):
                    self.controlled.update(inner for body in bodies(stmt) for inner in body)
                    self.variables.update(introduced(stmt))
                    self.variables.update([stmt.variable] if isinstance(stmt, Assign) else [])

    def parts(self, stmt: Stmt) -> set[Any]:
        return self.variables.intersection(contents_used(*operands(stmt)))


def _fills_in_turn(accesses: list[Access], body: Body, count: Variable, facts: Facts) -> bool:
    """Whether each is a store at the count, which never falls and surely rises afterwards."""
    assert isinstance(count, Var)

    def least_step(stmt: Stmt) -> int | None:
        if not (isinstance(stmt, Assign) and stmt.variable is count):
            return None
        assert isinstance(stmt.value, Expr)
        return facts.interval(rewrite(stmt.value, replacing({count: make.const(0, count.type)})))[0]

    rising: set[Stmt] = set()
    for inner in (body, *(nested for stmt in walk(body) for nested in bodies(stmt))):
        last = max((at for at, stmt in enumerate(inner) if (least_step(stmt) or 0) > 0), default=0)
        rising.update(walk(inner[:last]))
    copies = {s.variable for s in walk(body) if isinstance(s, Let) and s.value is count}
    places = {count, *(copy for copy in copies if not copy.mutable)}
    return (
        all((least_step(stmt) or 0) >= 0 for stmt in walk(body))
        and all(access.writes and access.stmt in rising for access in accesses)
        and any(set(axis) <= places for axis in zip(*(a.indices for a in accesses), strict=True))
    )
