"""Choose the loops that run in SIMD lanes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.accesses import accesses_in, contents_used
from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, map_loops
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reads_only_ahead, reduces_arrays
from offloom.analysis.reductions import COMPANION, ORDERED, precise_sums
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Check,
    Const,
    Function,
    If,
    Let,
    Loop,
    Op,
    Repeat,
    Stmt,
    Store,
)
from offloom.ir.operations import OVERFLOW_TESTS, ROUNDED_FUNCTIONS
from offloom.ir.traverse import (
    contains,
    defined_in,
    has_loop,
    nodes,
    nodes_in,
    operands,
    variables,
    walk,
)
from offloom.ir.types import F32, WIDE
from offloom.plan.costs import is_adjacent, own_cost, walks_along
from offloom.plan.planner import Planner
from offloom.support.remarks import quoted
from offloom.target.cpu import Cpu
from offloom.transform.invariants import with_loads_before_branches
from offloom.transform.jam import can_jam, differing, scratch_arrays
from offloom.transform.screening import screened

_MOST_STRIDED = 1
_LEAST_GATHERING = 14
"""In cycles."""
_LARGEST_JAMMED = 500
"""In expression nodes."""


def choose_vector_loops(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)
    width = f"{planner.cpu.vector_bytes} bytes at a time"

    def change(loop: Loop) -> Iterable[Stmt]:
        if loop.rare:
            return (loop,)
        if has_loop(loop.body):
            may_jam = planner.schedule.jammed_vectors and gains_from_jamming(loop)
            if not may_jam or _unvectorised_operator(loop, planner.cpu):
                return (loop,)
            planner.remark(loop.span, "vector", f"SIMD across this loop's iterations, {width}")
            inside = descend(loop, facts, lambda b: map_loops(b, facts, lambda s: [unmasked(s)]))
            if isinstance(inside, Loop) and can_jam(inside):
                loop = inside
        elif not loop.parallel and not reads_only_ahead(loop, facts, aliases):
            return (loop,)
        elif _gains_from_gathers(loop, aliases, planner.cpu):
            planner.remark(loop.span, "vector", f"tests its indices first, then SIMD, {width}")
            return (replace(loop, vector=True),)
        elif obstacle := _obstacle(loop, planner.cpu):
            planner.remark(loop.span, "scalar", obstacle)
            return (loop,)
        else:
            planner.remark(loop.span, "vector", f"SIMD, {width}")
        return (replace(unmasked(loop), vector=True),)

    def unmasked(loop: Loop) -> Loop:
        if has_loop(loop.body) or not contains(loop.body, If):
            return loop
        with facts.scope():
            facts.count(loop.index, loop.start, loop.stop)
            return with_loads_before_branches(loop, facts, aliases)

    return replace(function, body=map_loops(function.body, facts, change))


def _gains_from_gathers(loop: Loop, aliases: Aliases, cpu: Cpu) -> bool:
    """A gather is no faster than its loads one by one, so there must be arithmetic to share."""

    def cost(own: Loop) -> float:
        return sum(map(own_cost, walk(own.body)))

    if loop.fallback or not loop.parallel or cost(loop) < _LEAST_GATHERING:
        return False
    found = screened(loop, aliases)
    return (
        found is not None
        and not any(_obstacle(own, cpu) for own in (found.unchecked, *found.screens))
        and sum(map(cost, found.screens)) < cost(found.unchecked) / 2
    )


def gains_from_jamming(loop: Loop) -> bool:
    """Whether its iterations walk along memory side by side, and its inner loops do worse."""
    inner = [
        stmt
        for stmt in walk(loop.body)
        if isinstance(stmt, Repeat) or (isinstance(stmt, Loop) and not stmt.rare)
    ]
    if (
        not loop.parallel
        or _has_companions(loop)
        or any(isinstance(s, Loop) and s.vector and has_loop(s.body) for s in inner)
    ):
        return False
    innermost = [stmt for stmt in inner if not has_loop(stmt.body)]
    precise = precise_sums(loop.body)
    if len(nodes_in(loop.body)) > _LARGEST_JAMMED or not precise <= defined_in(loop.body):
        return False
    # In each lane a precise sum takes several operations, which only beats a strided one.
    if precise and any(isinstance(s, Repeat) or walks_along(s.body, s.index) for s in innermost):
        return False
    if all(
        isinstance(s, Loop) and s.vector and not s.reductions and walks_along(s.body, s.index)
        for s in innermost
    ):
        return False
    own, scratch = differing(loop) - {loop.index}, scratch_arrays(loop)
    for stmt in innermost:
        accesses = list(accesses_in(stmt.body))
        if own.intersection(
            contents_used(*(index for access in accesses for index in access.indices))
        ):
            return False
        # A recurrence waits for itself, so there it even pays to gather a few elements.
        strided = sum(
            is_adjacent(a, loop.index) is False for a in accesses if a.array not in scratch
        )
        if strided > (
            0 if isinstance(stmt, Repeat) or stmt.vector or stmt.parallel else _MOST_STRIDED
        ):
            return False
    return can_jam(loop)


def _has_companions(loop: Loop) -> bool:
    return any(operator == COMPANION for _, operator in loop.reductions)


def _obstacle(loop: Loop, cpu: Cpu) -> str | None:
    if reduces_arrays(loop):
        return "several lanes might update one element"
    if _has_companions(loop):
        return "it must find the first place where the extreme is"
    ordered = {target for target, operator in loop.reductions if operator in ORDERED}
    for stmt in walk(loop.body):
        if isinstance(stmt, Check) and not stmt.deferrable:
            return f"{quoted(stmt.span)} must be checked in each iteration"
        if not isinstance(stmt, Assign | Store | If | Check | Let) or isinstance(
            getattr(stmt, "variable", None), ArrayVar
        ):
            return f"{quoted(stmt.span)} jumps, or makes an array"
        if isinstance(stmt, Assign) and stmt.variable in ordered:
            condition = stmt.value.args[0] if isinstance(stmt.value, Op) else stmt.variable
            if stmt.variable not in variables(condition):
                return f"{quoted(stmt.span)} must keep the order of 0.0 and -0.0"
    return _unvectorised_operator(loop, cpu)


def _unvectorised_operator(loop: Loop, cpu: Cpu) -> str | None:
    for stmt in walk(loop.body):
        for node in nodes(*operands(stmt)):
            if isinstance(node, Op) and not _has_vector_form(node, cpu):
                return f"{quoted(stmt.span)} uses {node.name}, which has no vector form here"
    return None


def _has_vector_form(node: Op, cpu: Cpu) -> bool:
    name, type = node.name, node.type
    if type.is_float and not cpu.has_float_vectors:
        return False
    if name in ROUNDED_FUNCTIONS or (name == "pow" and type.is_float):
        return name + "f" * (type is F32) in cpu.vector_functions
    if name in ("floordiv", "mod"):
        return not type.is_float and isinstance(node.args[1], Const)
    return (
        type is not WIDE and name not in OVERFLOW_TESTS and name not in ("pow", "fmod", "nextafter")
    )
