"""Cut an outer loop that was chosen for SIMD into strips, whose iterations run in step."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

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
    has_loop,
    map_statements,
    substitute,
)
from offloom.ir.types import INDEX
from offloom.lower.arithmetic import compensated
from offloom.lower.vectors import defer_checks, with_fused_sums
from offloom.plan.planner import Planner
from offloom.transform.jam import jam, scratch_arrays


def jam_outer_loops(function: Function, planner: Planner) -> Function:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, Loop) and stmt.vector and has_loop(stmt.body):
            return _across_iterations(stmt, planner, function.out_of_memory)
        return (stmt,)

    return replace(function, body=map_statements(function.body, change))


def _across_iterations(loop: Loop, planner: Planner, out_of_memory: int) -> Body:
    """Whole strips of an outer loop run in step; what is left over runs as it was."""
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
    if after:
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
    jammed = jam(twin, make.add(start, make.mul(strip, const(width))), width, out_of_memory)
    rest = make.add(start, make.mul(strips, const(width)))
    return (
        Let(start, loop.start, span),
        Let(stop, make.op("max", loop.stop, start), span),
        Let(strips, make.op("floordiv", whole, const(width)), span),
        Loop(strip, ZERO, strips, jammed, span),
        replace(loop, start=rest, stop=stop, vector=False),
    )


def _left_on_failure(tests: Body, stmt: Stmt) -> Iterable[Stmt]:
    """A `while` loop might never end on the values that follow a failed check."""
    match stmt:
        case Block(label, (*before, Repeat(body) as loop)):
            passed = make.all_of(*(test.condition for test in tests if isinstance(test, Check)))
            exit = If(make.negate(passed), (Leave(label, stmt.span),), (), stmt.span)
            return (replace(stmt, body=(*before, replace(loop, body=(*body, exit)))),)
    return (stmt,)
