"""Allocate once, before a loop, the arrays that each of its iterations makes anew.

One that later iterations still use, as in `u = new`, takes turns with as many others as it needs.
"""

from __future__ import annotations

from dataclasses import replace

from offloom.analysis.aliasing import bindings
from offloom.analysis.bounds import Bounds
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Assign, Body, Expr, Let, Loop, Stmt, Store, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, defined_in, walk
from offloom.ir.types import INDEX

_MOST_TURNS = 4


def recycle(loop: Loop, facts: Facts) -> tuple[Body, Loop] | None:
    """What must come before the loop if it runs at all, and the loop. It may not be left early."""
    before, body = Sketch(loop.span), list[Stmt]()
    bounds = Bounds(facts, defined_in([loop]) | assigned_in(loop.body))
    facts.define_all([loop])
    for stmt in loop.body:
        if not (isinstance(stmt, Let) and isinstance(alloc := stmt.value, Alloc)):
            body.append(stmt)
            continue
        array, extents = stmt.variable, list(map(facts.symbols.polynomial, alloc.shape))
        shape = [bounds.expression(extent) for extent in extents if bounds.is_outer(extent)]
        turns = _turns(loop.body, stmt)
        if turns is None or len(shape) < len(extents) or None in shape or array.mutable:
            return None
        assert isinstance(array, ArrayVar)
        # A negative extent is reported by a check in the loop.
        sizes = tuple(
            n if facts.proves(make.at_most(make.ZERO, n)) else make.op("max", n, make.ZERO)
            for n in filter(None, shape)
        )
        new = replace(alloc, shape=sizes, zeroed=False)
        if turns == 1:
            before.emit(Let(array, new, stmt.span))
        else:
            ring = [ArrayVar(array.name, array.type, mutable=True) for _ in range(turns)]
            for spare in ring:
                before.emit(Let(memory := ArrayVar(array.name, array.type), new, stmt.span))
                before.emit(Let(spare, memory, stmt.span))
            body.append(Let(array, ring[0], stmt.span))
            body += (
                Assign(*pair, stmt.span) for pair in zip(ring, [*ring[1:], array], strict=True)
            )
        body += [clearing(array, sizes, stmt)] * alloc.zeroed
    return before.body, replace(loop, body=tuple(body))


def clearing(
    array: ArrayVar, shape: tuple[Expr, ...], beside: Stmt, is_lowered: bool = False
) -> Stmt:
    """If the code around it `is_lowered`, no later pass will choose its vector loop."""
    indices = tuple(Var("i", INDEX) for _ in shape)
    nest: Stmt = Store(array, indices, make.const(0, array.type.element), beside.span)
    for index, extent in zip(indices[::-1], shape[::-1], strict=True):
        vector = is_lowered and isinstance(nest, Store)
        nest = Loop(index, make.ZERO, extent, (nest,), beside.span, parallel=True, vector=vector)
    return nest


def _turns(body: Body, made: Let) -> int | None:
    """For how many iterations the array stays in use, if that is sure."""
    nested = (inner for stmt in body for inner in walk([stmt]) if inner is not stmt)
    if any(isinstance(stmt, Assign) and isinstance(stmt.variable, ArrayVar) for stmt in nested):
        return None
    carried, holders = assigned_in(body) - defined_in(body), set[object]()
    for turn in range(1, _MOST_TURNS + 1):
        for stmt in body:
            for variable, sources in bindings(stmt):
                holds = (stmt is made and turn == 1) or not holders.isdisjoint(sources)
                (holders.add if holds else holders.discard)(variable)
        if not (holders := holders & carried):
            return turn
    return None
