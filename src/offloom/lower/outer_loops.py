"""Cut an outer loop that was chosen for SIMD into strips, whose iterations run in step."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from offloom.analysis.aliasing import Aliases
from offloom.analysis.parallelism import is_repeatable
from offloom.analysis.reductions import combine, identity
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import (
    Assign,
    Block,
    Body,
    Check,
    Function,
    If,
    Leave,
    Let,
    Loop,
    Repeat,
    Stmt,
    Var,
)
from offloom.ir.traverse import (
    assigned_in,
    clone,
    contains,
    has_loop,
    map_statements,
    substitute,
)
from offloom.ir.types import INDEX
from offloom.lower.arithmetic import compensated
from offloom.lower.vectors import defer_checks, with_fused_sums
from offloom.plan.costs import walks_along
from offloom.plan.planner import Planner
from offloom.transform.jam import jam, scratch_arrays


def jam_outer_loops(function: Function, planner: Planner) -> Function:
    aliases = Aliases(function)

    def change(stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, Loop) and stmt.vector and has_loop(stmt.body):
            return _across_iterations(
                stmt, is_repeatable(stmt, aliases), planner, function.out_of_memory
            )
        return (stmt,)

    return replace(function, body=map_statements(function.body, change))


def _across_iterations(loop: Loop, overlaps: bool, planner: Planner, out_of_memory: int) -> Body:
    """Whole strips of an outer loop run in step; what is left over runs as it was.

    If strips can overlap, the last one ends with the loop instead.
    """
    span = loop.span
    carried = [v.type for v in assigned_in(loop.body) if isinstance(v, Var) and v.type.is_float]
    lanes = planner.cpu.vector_bytes * 8 // max((type.bits for type in carried), default=64)
    roomy = len(carried) <= 3 and not scratch_arrays(loop)
    width = lanes * max(planner.schedule.jammed_vectors // (1 if roomy else 2), 1)
    start, stop, strips, strip = (Var(name, INDEX) for name in ("start", "stop", "strips", "strip"))
    (twin,) = clone((loop,))
    assert isinstance(twin, Loop)
    before, twin, after = defer_checks(twin)
    body = map_statements(
        (*before, *compensated(twin.body), *after), lambda s: [with_fused_sums(s, planner)]
    )
    if _checks_before_a_while(loop):
        body = map_statements(body, partial(_left_on_failure, after))
    for target, operator in loop.reductions:
        # Each lane reduces its own terms, and they are combined in order at the end.
        assert isinstance(target, Var)
        own = Var(target.name, target.type, mutable=True)
        total = Assign(target, combine(operator, target, own), span)
        body = (
            Let(own, identity(operator, own.type), span),
            *substitute(body, {target: own}),
            total,
        )
    twin = replace(twin, body=body, reductions=loop.reductions)
    whole = make.sub(stop, start)
    first, rest = (make.add(start, make.mul(count, const(width))) for count in (strip, strips))
    count = make.op("floordiv", whole, const(width))
    if overlaps:
        first = make.op("min", first, make.sub(stop, const(width)))
        # A few iterations take less time alone than one more strip does.
        more = make.pieces(make.sub(whole, const(width // 8)), const(width))
        count = make.select(make.less(whole, const(width)), ZERO, more)
    corner = Var("first", INDEX)
    jammed = Let(corner, first, span), *jam(twin, corner, width, out_of_memory)
    alone = map_statements(loop.body, _only_along_memory)
    return (
        Let(start, loop.start, span),
        Let(stop, make.op("max", loop.stop, start), span),
        Let(strips, count, span),
        Loop(strip, ZERO, strips, jammed, span),
        replace(loop, start=rest, stop=stop, body=alone, vector=False),
    )


def _only_along_memory(stmt: Stmt) -> Iterable[Stmt]:
    if isinstance(stmt, Loop) and stmt.vector and not walks_along(stmt.body, stmt.index):
        return (replace(stmt, vector=False),)
    return (stmt,)


def _checks_before_a_while(loop: Loop) -> bool:
    """Or in one."""
    ends = [at for at, stmt in enumerate(loop.body) if contains([stmt], Repeat)]
    return bool(ends) and contains(loop.body[: ends[-1] + 1], Check)


def _left_on_failure(tests: Body, stmt: Stmt) -> Iterable[Stmt]:
    """A `while` loop might never end on the values that follow a failed check."""
    match stmt:
        case Block(label, (*before, Repeat(body) as loop)):
            passed = make.all_of(*(test.condition for test in tests if isinstance(test, Check)))
            exit = If(make.negate(passed), (Leave(label, stmt.span),), (), stmt.span)
            return (replace(stmt, body=(*before, replace(loop, body=(*body, exit)))),)
    return (stmt,)
