"""Shape a kernel's part for an OpenCL device that is a CPU, whose compiler then uses SIMD."""

from __future__ import annotations

from dataclasses import replace

from offloom.analysis.reductions import precise_sums
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import ArrayVar, Body, Expr, Loop, Poll, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, defined_in, has_loop, map_statements
from offloom.plan.kernels import with_polls
from offloom.plan.vectors import gains_from_jamming
from offloom.transform.jam import jam
from offloom.transform.nests import Nest

_ROW = 4096
"""A single loop is cut into rows of this length, between which it polls."""
_STRIP = 32


def runs_in_strips(nest: Nest, body: Body) -> bool:
    """Whether neighbouring iterations should run their inner loops in step."""
    return (
        has_loop(body)
        and not (nest.reductions or nest.scans or precise_sums(body))
        and not any(isinstance(variable, ArrayVar) for variable in defined_in(body))
        and gains_from_jamming(replace(nest.loops[-1], body=_without_polls(body)))
    )


def by_rows(
    nest: Nest, first: Expr, end: Expr, body: Body, polls: list[Poll], code: Sketch
) -> None:
    """Runs the iterations with these numbers in order, and divides only once for each row."""
    *outer, across = nest.counts
    across = across if outer else const(_ROW)
    with code.loop("row", make.op("quotient", first, across), make.pieces(end, across)) as row:
        code.emit(*polls)
        before = code.position("before", make.mul(row, across))
        start, stop = make.op("max", first, before), make.op("min", end, make.add(before, across))
        if outer:
            start, stop = make.sub(start, before), make.sub(stop, before)
        start, stop = code.position("start", start), code.position("stop", stop)
        column = Var("column", start.type)
        *around, own = nest.at([*(code.unravel(row, outer) if outer else ()), column])
        inner = (own, *polls * has_loop(body), *body)
        with code.aside() as rest:
            code.emit(*around)
            if runs_in_strips(nest, body):
                start = _strips(Loop(column, start, stop, inner, code.span, parallel=True), code)
            code.emit(Loop(column, start, stop, inner, code.span, vector=not has_loop(body)))
        code.emit(*clone(tuple(rest)))


def _strips(loop: Loop, code: Sketch) -> Expr:
    """Gives the first iteration that fills no strip."""
    width = const(_STRIP)
    count = code.position("strips", make.op("quotient", make.sub(loop.stop, loop.start), width))
    (twin,) = clone((replace(loop, body=_without_polls(loop.body)),))
    assert isinstance(twin, Loop)
    with code.loop("strip", ZERO, count) as strip:
        first = code.position("first", make.add(loop.start, make.mul(strip, width)))
        code.emit(*with_polls(jam(twin, first, _STRIP, 0)))
    return make.add(loop.start, make.mul(count, width))


def _without_polls(body: Body) -> Body:
    return map_statements(body, lambda stmt: () if isinstance(stmt, Poll) else (stmt,))
