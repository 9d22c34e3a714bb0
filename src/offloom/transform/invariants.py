"""Do once, before a loop, what is the same in every iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Check,
    If,
    Let,
    Load,
    Loop,
    Stmt,
    Store,
    Var,
)
from offloom.ir.traverse import assigned_in, defined_in, is_stable, nodes, operands, substitute


def hoist_invariant_checks(loop: Loop, aliases: Aliases) -> tuple[list[Stmt], Loop]:
    """The statements to run first if the loop is not empty, and the loop without them."""
    varying = defined_in([loop]) | assigned_in(loop.body)
    written = written_in(loop.body)
    hoisted: list[Stmt] = []
    needed = 0
    for stmt in loop.body:
        parts = nodes(*operands(stmt))
        read = [part.array for part in parts if isinstance(part, Load)]
        read += (
            [v for v in stmt.values if isinstance(v, ArrayVar)] if isinstance(stmt, Check) else []
        )
        fixed = varying.isdisjoint(parts) and not any(
            aliases.may_touch(a, b) for a in read for b in written
        )
        if isinstance(stmt, Check) and fixed:
            hoisted.append(stmt)
            needed = needed if stmt.deferrable else len(hoisted) + 1
        elif (
            isinstance(stmt, Let)
            and fixed
            and not (stmt.variable.mutable or isinstance(stmt.variable, ArrayVar))
        ):
            hoisted.append(stmt)
            varying.discard(stmt.variable)
        elif not isinstance(stmt, Let | Assign | Store) and not (
            isinstance(stmt, Check) and stmt.deferrable
        ):
            break  # What follows may not be reached, or may rely on this.
    if not needed:
        return [], loop
    return hoisted, replace(loop, body=tuple(stmt for stmt in loop.body if stmt not in hoisted))


def hoist_invariant_loads(loop: Loop | Block, facts: Facts, aliases: Aliases) -> Body:
    """Of a loop, or of the block around a `while`. Only elements that surely exist are read."""
    varying = defined_in([loop]) | assigned_in(loop.body)
    written = written_in(loop.body)
    held: dict[Any, Var] = {}
    for access in accesses_in(loop.body):
        load = Load(access.array, access.indices)
        if load in held or not varying.isdisjoint(nodes(load)):
            continue
        if not any(aliases.may_touch(load.array, array) for array in written) and exists(
            load, facts
        ):
            held[load] = Var(load.array.name, load.type)
    if not held:
        return (loop,)
    lets = (Let(variable, load, loop.span) for load, variable in held.items())
    return *lets, replace(loop, body=substitute(loop.body, held))


def with_loads_before_branches(loop: Loop, facts: Facts, aliases: Aliases) -> Loop:
    """Reads that are safe anyway need no mask in SIMD lanes. `facts` must hold inside the loop."""
    own, written = defined_in(loop.body) | assigned_in(loop.body), written_in(loop.body)
    loads = (Load(a.array, a.indices) for a in accesses_in(loop.body) if a.path)
    held: dict[Any, Var] = {
        load: Var(load.array.name, load.type)
        for load in dict.fromkeys(loads)
        if own.isdisjoint(nodes(load))
        and not any(aliases.may_touch(load.array, array) for array in written)
        and exists(load, facts)
    }
    lets = (Let(variable, load, loop.span) for load, variable in held.items())
    return replace(loop, body=(*lets, *substitute(loop.body, held)))


def exists(element: Load, facts: Facts) -> bool:
    extents = make.shape_of(element.array)
    if not extents:
        # A variable that has no array yet is empty, which only an extent could show.
        return element.array in facts.symbols.parameters
    return all(
        is_stable(index) and facts.proves(make.within(index, make.ZERO, extent))
        for index, extent in zip(element.indices, extents, strict=True)
    )


def unless_empty(loop: Loop, body: Sequence[Stmt]) -> If:
    return If(make.less(loop.start, loop.stop), tuple(body), (), loop.span)
