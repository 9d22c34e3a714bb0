"""Test once, before a loop, what its checks would test in every iteration.

This is for bounds that are not known on entry to the function, such as a sparse row's. If the test
fails, the original loop runs and finds the error, if there is one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis import polynomial as poly
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Claims, Facts
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import Body, Check, Expr, If, Let, Load, Loop, Op, Stmt, Variable
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    clone,
    defined_in,
    nodes,
    operands,
    variables,
    walk,
)
from offloom.support.boundary import LARGEST_EXTENT


def unwrapped_index(stmt: Stmt) -> tuple[Expr, Expr] | None:
    """The index and the extent, if the statement wraps a negative index."""
    match stmt:
        case Let(_, Op("select", (condition, Op("add", (first, extent)), index))):
            if first == index and condition == make.less(index, make.ZERO):
                return index, extent
    return None


def version(loop: Loop, facts: Facts) -> If | None:
    varying = defined_in([loop]) | assigned_in(loop.body)
    needed: dict[Expr, None] = {}
    dropped = []
    loaded: set[Variable] = set()
    for stmt in walk(loop.body):
        parts = nodes(*operands(stmt))
        if isinstance(stmt, Let) and any(
            isinstance(part, Load) or part in loaded for part in parts
        ):
            loaded.add(stmt.variable)

    def is_testable(claim: Polynomial) -> Claims | None:
        symbols = [facts.symbols.table[rank] for rank in poly.unknowns(claim)]
        if any(symbol.loads or not varying.isdisjoint(symbol.variables) for symbol in symbols):
            return None
        # A claim that rests on the range of a counter's type would never be true.
        hopeless = claim.get((), 0) < -LARGEST_EXTENT
        return None if hopeless or facts.as_condition(claim) is None else [claim]

    def can_assume(condition: Expr) -> bool:
        # Of a loaded number only its type's range is known, and a test of that would always fail.
        claims = (
            None
            if loaded.intersection(variables(condition))
            else facts.derive(condition, is_testable)
        )
        needed.update(dict.fromkeys(filter(None, map(facts.as_condition, claims or ()))))
        return claims is not None

    def without_checks(body: Body) -> Iterator[Stmt]:
        """What a dropped check says is weaker than the loop's bounds, so it is not learnt."""
        for stmt in body:
            if isinstance(stmt, Check) and not stmt.deferrable and can_assume(stmt.condition):
                dropped.append(stmt)
            elif (wrap := unwrapped_index(stmt)) and can_assume(make.at_most(make.ZERO, wrap[0])):
                assert isinstance(stmt, Let)
                yield replace(stmt, value=wrap[0])
            else:
                yield stmt

    def unchecked(body: Body) -> Body:
        kept = in_order(without_checks(body), facts)
        return tuple(descend(stmt, facts, unchecked) if bodies(stmt) else stmt for stmt in kept)

    fast = descend(loop, facts, unchecked)
    checked = replace(loop, fallback=True)
    return If(make.all_of(*needed), clone((fast,)), (checked,), loop.span) if dropped else None
