"""Run a nest of two parallel loops tile by tile."""

from __future__ import annotations

from dataclasses import replace

from offloom.ir import make
from offloom.ir.nodes import Body, Expr, Loop
from offloom.ir.sketch import Sketch


def tile(outer: Loop, inner: Loop, side: int) -> Body:
    """`inner` is all that `outer` runs, and its bounds do not depend on it."""
    code, size = Sketch(outer.span), make.const(side)

    def piece(loop: Loop, number: Expr) -> Loop:
        start = code.let("start", make.add(loop.start, make.mul(number, size)))
        length = make.op("min", size, make.sub(loop.stop, start))
        return replace(loop, start=start, stop=code.let("stop", make.add(start, length)))

    down, across = (make.pieces(make.trips(loop.start, loop.stop), size) for loop in (outer, inner))
    with (
        code.loop("tile", make.ZERO, down, parallel=True) as row,
        code.loop("tile", make.ZERO, across) as column,
    ):
        code.emit(replace(piece(outer, row), body=(piece(inner, column),)))
    return code.body
