"""Decide where arrays live, and release each as soon as it is no longer needed."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Any

from offloom.analysis.aliasing import bindings, with_sources
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Atomic,
    Body,
    Call,
    Check,
    Enqueue,
    Function,
    Launch,
    Let,
    Loop,
    Return,
    Source,
    Stmt,
    Swap,
    Use,
)
from offloom.ir.traverse import (
    contains,
    defined_in,
    early_exit,
    is_stable,
    map_bodies,
    map_statements,
    operands,
    substitute,
    variables,
    walk,
)
from offloom.plan.planner import Planner
from offloom.transform.invariants import unless_empty
from offloom.transform.recycle import clearing
from offloom.transform.releases import with_releases

_LARGEST_ON_STACK = 1024
"""In bytes, for one array."""
_STACK_BUDGET = 32 * 1024


def _escaping(body: Body) -> set[ArrayVar]:
    """Arrays whose memory may outlive their scope, or be seen by Python or a device."""
    leaving: list[Any] = []
    for stmt in walk(body):
        if isinstance(stmt, Call | Return | Check):
            leaving += stmt.values
        elif isinstance(stmt, Use | Enqueue):
            leaving += operands(stmt)
        leaving += (variable for variable, _ in bindings(stmt) if variable.mutable)
    return with_sources((v for v in leaving if isinstance(v, ArrayVar)), body)


def place_scratch_arrays(function: Function, planner: Planner) -> Function:
    """Small ones go on the stack. In a launch, the others are allocated once for each part."""
    escaping = _escaping(function.body)
    viewed = {
        source
        for stmt in walk(function.body)
        for _, sources in bindings(stmt)
        for source in sources
    }
    # An atomic update of a private array is a plain one.
    viewed |= {stmt.array for stmt in walk(function.body) if isinstance(stmt, Atomic | Swap)}
    on_stack: dict[Any, Source] = {}
    room = _STACK_BUDGET
    for stmt in walk(function.body):
        match stmt:
            case Let(ArrayVar() as array, Alloc(shape)) if (
                array not in escaping and array not in viewed
            ):
                extents = [make.integer_of(extent) or _LARGEST_ON_STACK + 1 for extent in shape]
                size = prod(extents) * array.type.element.bits // 8
                if array.type.space == "global" and 0 < size <= min(_LARGEST_ON_STACK, room):
                    on_stack[array] = ArrayVar(array.name, replace(array.type, space="private"))
                    room -= size

    def hoisted(body: Body) -> Body:
        result: list[Stmt] = []
        for original in body:
            stmt = map_bodies(original, hoisted)
            result.append(_allocate_once(stmt, escaping) if isinstance(stmt, Loop) else stmt)
        return tuple(result)

    body = substitute(function.body, on_stack) if on_stack else function.body
    return replace(
        function,
        body=map_statements(
            body, lambda s: [map_bodies(s, hoisted) if isinstance(s, Launch) else s]
        ),
    )


def _allocate_once(loop: Loop, escaping: set[ArrayVar]) -> Stmt:
    """Those that every iteration makes, unless it fails first."""
    inner, moved, body = defined_in([loop]), list[Stmt](), list[Stmt]()
    is_reached, is_checked = True, False
    for stmt in loop.body:
        match stmt:
            case Let(ArrayVar() as array, Alloc() as alloc) if (
                is_reached
                and is_stable(alloc)
                and inner.isdisjoint(variables(alloc))
                and array not in escaping
                and array.type.space == "global"
            ):
                # A negative extent is for the check to report.
                shape = tuple(
                    make.op("max", n, make.ZERO) if is_checked else n for n in alloc.shape
                )
                moved.append(replace(stmt, value=replace(alloc, shape=shape, zeroed=False)))
                body += [clearing(array, shape, stmt, is_lowered=True)] * alloc.zeroed
            case _:
                body.append(stmt)
                is_checked |= contains([stmt], Check)
                is_reached &= early_exit((stmt,)) is None
    if not moved:
        return loop
    return unless_empty(
        loop, [*moved, replace(loop, body=tuple(body), parallel=False, reductions=())]
    )


def insert_releases(function: Function, planner: Planner) -> Function:
    return replace(function, body=with_releases(function.body))
