"""Make long-running code call the host now and then, to release the GIL and to see Ctrl-C."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.ir import make
from offloom.ir.nodes import Function, Let, Loop, Poll, Repeat, Stmt, Var
from offloom.ir.traverse import early_exit, has_loop, map_statements, walk
from offloom.ir.types import INDEX, U64
from offloom.plan.costs import SHORT_LOOP, is_bounded_by_memory
from offloom.plan.planner import Planner
from offloom.transform.unroll import is_short

_STRIP_BITS = 20


def insert_polls(function: Function, planner: Planner) -> Function:
    if planner.options.standalone:
        return function
    seldom: set[Stmt] = set()
    """The polls before rare loops, which are no reason to poll in each iteration around them."""

    def change(stmt: Stmt) -> Iterable[Stmt]:
        if not isinstance(stmt, Loop | Repeat):
            return (stmt,)
        if isinstance(stmt, Loop) and not any(
            isinstance(s, Poll) and s not in seldom for s in walk(stmt.body)
        ):
            if is_short(stmt, SHORT_LOOP) and not has_loop(stmt.body):
                return (stmt,)
            if is_bounded_by_memory(stmt):
                trips = make.op("max", make.sub(stmt.stop, stmt.start), make.ONE)
                poll = Poll(trips, stmt.span)
                seldom.update([poll] * stmt.rare)
                return poll, stmt
            if stmt.vector:
                return _in_strips(stmt)
        elif any(isinstance(s, Poll) for s in stmt.body) and not early_exit(stmt.body):
            return (stmt,)
        return (replace(stmt, body=(Poll(make.const(4), stmt.span), *stmt.body)),)

    return replace(function, body=map_statements(function.body, change))


def _in_strips(loop: Loop) -> Iterable[Stmt]:
    span, bits = loop.span, make.const(_STRIP_BITS)
    start, stop, strip, first, end = (
        Var(name, INDEX) for name in ("start", "stop", "strip", "first", "end")
    )
    length = make.op("min", make.sub(stop, first), make.const(2**_STRIP_BITS))
    body = (
        Let(first, make.add(start, make.op("shl", strip, bits)), span),
        Let(end, make.add(first, length), span),
        Poll(length, span),
        replace(loop, start=first, stop=end),
    )
    last = make.cast(
        make.op(
            "shr", make.cast(make.sub(make.sub(stop, start), make.ONE), U64), make.cast(bits, U64)
        ),
        INDEX,
    )
    strips = make.select(make.less(start, stop), make.add(last, make.ONE), make.ZERO)
    return (
        Let(start, loop.start, span),
        Let(stop, loop.stop, span),
        Loop(strip, make.ZERO, strips, body, span),
    )
