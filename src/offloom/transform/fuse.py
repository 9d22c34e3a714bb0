"""Fuse adjacent parallel loops, so that a value is used while it is still in a register.

Only loops with equal bounds are fused, and only if the result is still parallel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Body,
    Check,
    Let,
    Load,
    Loop,
    Return,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    assigned_in,
    clone,
    free_in,
    introduced,
    nodes,
    operands,
    used_in,
    walk,
)
from offloom.support.remarks import Refusal


def out_of_the_way(
    first: Loop, between: Sequence[Stmt], second: Loop, aliases: Aliases
) -> tuple[Body, Body] | None:
    """The statements between two loops, as those to run before both and those to run after."""
    if not all(
        isinstance(stmt, Let | Check | Store) or (isinstance(stmt, Loop) and stmt.parallel)
        for stmt in between
    ):
        return None
    if commute((first,), tuple(between), aliases):
        return tuple(between), ()
    before: list[Stmt] = []
    after: list[Stmt] = []
    for stmt in between:
        if commute((first, *after), (stmt,), aliases):
            before.append(stmt)
        elif isinstance(stmt, Let) and isinstance(stmt.variable, Var):
            after.append(stmt)
        else:
            return None
    return (tuple(before), tuple(after)) if commute(tuple(after), (second,), aliases) else None


def commute(first: Body, second: Body, aliases: Aliases) -> bool:
    """Whether the second statements can as well run first."""
    given = {variable for stmt in first for variable in introduced(stmt)}
    if not given.isdisjoint(free_in(second)):
        return False
    for changer, other in ((first, second), (second, first)):
        written, assigned = written_in(changer), assigned_in(changer)
        if not (written or assigned):
            continue
        used = _read_or_written(other)
        arrays = [variable for variable in used if isinstance(variable, ArrayVar)]
        if assigned & used or any(aliases.may_touch(a, b) for a in arrays for b in written):
            return False
    return True


def _read_or_written(body: Body) -> set[Variable]:
    """Scalars, and the arrays whose elements are used."""
    found: set[Variable] = assigned_in(body) | written_in(body)
    for stmt in walk(body):
        for part in nodes(*operands(stmt)):
            if isinstance(part, Load | Var):
                found.add(part.array if isinstance(part, Load) else part)
            elif isinstance(part, ArrayVar) and (part.mutable or isinstance(stmt, Check | Return)):
                found.add(part)
    return found


def fuse(first: Loop, second: Loop, facts: Facts, aliases: Aliases) -> Loop | Refusal:
    if not (first.parallel and second.parallel):
        return Refusal(second.span, "only parallel loops are fused")
    same = make.all_of(make.equal(first.start, second.start), make.equal(first.stop, second.stop))
    if not facts.proves(same):
        return Refusal(second.span, "the loops cover different ranges")
    for one, other in ((first, second), (second, first)):
        touched = {*used_in([other]), *assigned_in(other.body)}
        if any(target in touched for target, _ in one.reductions):
            return Refusal(second.span, "one loop uses a reduction of the other")
    # A copy, since `facts` remembers what a variable was defined as, even if fusion is refused.
    later = clone(second.body, {second.index: first.index})
    fused = replace(first, body=first.body + later, reductions=first.reductions + second.reductions)
    dependences = Dependences(fused, facts, aliases)
    earlier = set(walk(first.body))
    groups = dependences.by_array().values()
    mine = [found for group in groups if (found := [a for a in group if a.stmt in earlier])]
    theirs = [found for group in groups if (found := [a for a in group if a.stmt not in earlier])]
    for accesses in mine:
        for others in theirs:
            if obstacle := dependences.between(accesses, others):
                return obstacle
    return replace(fused, unordered=False, apart=())
