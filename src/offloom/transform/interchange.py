"""Swap two perfectly nested loops whose bounds do not depend on each other."""

from __future__ import annotations

from dataclasses import replace

from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import scalar_reductions
from offloom.analysis.reductions import ORDERED
from offloom.ir.nodes import Let, Loop, Var
from offloom.ir.traverse import defined_in, is_stable, variables
from offloom.support.remarks import Refusal


def inner_loop(loop: Loop) -> Loop | None:
    """The loop that is the whole body, after definitions that could as well stand inside it."""
    *before, inner = loop.body or (None,)
    if not isinstance(inner, Loop) or not all(
        isinstance(stmt, Let)
        and isinstance(stmt.variable, Var)
        and is_stable(stmt.variable)
        and stmt.value is not None
        and is_stable(stmt.value)
        for stmt in before
    ):
        return None
    bounds = (inner.start, inner.stop, loop.start, loop.stop)
    own = defined_in(loop.body[:-1]) | {loop.index}
    if not all(map(is_stable, bounds)) or own.intersection(variables(*bounds)):
        return None
    return replace(inner, body=loop.body[:-1] + inner.body)


def interchange(outer: Loop, facts: Facts, aliases: Aliases, exact: bool) -> Loop | Refusal:
    """The loops of the result are not marked parallel; that must be proved anew."""
    inner = inner_loop(outer)
    if inner is None:
        return Refusal(outer.span, "the loops are not perfectly nested")
    scalars = scalar_reductions(outer, exact)
    if isinstance(scalars, Refusal):
        return scalars
    if any(operator in ORDERED for _, operator in scalars):
        return Refusal(outer.span, "a maximum or minimum depends on the order")
    dependences = Dependences(outer, facts, aliases)
    groups = dependences.by_array().values()
    for first in groups:
        for second in groups:
            if obstacle := dependences.between(first, second, reversed_inner=True):
                return obstacle
    sunk = Loop(outer.index, outer.start, outer.stop, inner.body, outer.span)
    return Loop(inner.index, inner.start, inner.stop, (sunk,), inner.span)
