"""Run several steps of a time loop on one piece of the grid while it is in the cache.

The first axis is cut into a chunk for each thread. Each runs the steps on a region that shrinks by
the lag, and then the wedges between the chunks are filled in. Within a region, tiles that lean back
by the lag run one after another. A tile goes through the loop's whole body for each step, with the
stages' loops cut to the tile, so every element gets the same arithmetic as before.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from offloom.analysis.sweeps import Axis, Place, Sweeps
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add, mul, sub
from offloom.ir.nodes import Expr, If, Launch, Let, Loop, Stmt, Var, next_serial
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, clone, defined_in, map_bodies, substitute
from offloom.ir.types import INDEX


class Tiling(NamedTuple):
    steps: Expr
    chunks: Expr
    """If several, each must be at least twice as wide as the lag of `steps` + 1 steps."""
    lengths: Sequence[Expr]


class Span(NamedTuple):
    """The places of all stages on one axis."""

    first: Expr
    length: Expr


def span_of(axis: Axis, sweeps: Sweeps, code: Sketch) -> Span:
    first = code.let("first", sweeps.reaches.least(place.first for place in axis.places.values()))
    stop = sweeps.reaches.greatest(place.stop for place in axis.places.values())
    return Span(first, code.let("count", make.trips(first, stop)))


def time_tile(
    sweeps: Sweeps, axes: Sequence[Axis], spans: Sequence[Span], tiling: Tiling, code: Sketch
) -> None:
    loop = sweeps.loop
    carried = sorted(assigned_in(loop.body) - defined_in(loop.body), key=lambda v: v.serial)
    trips = make.trips(loop.start, loop.stop)
    blocks = make.select(
        make.less(ZERO, trips), add(make.op("quotient", sub(trips, ONE), tiling.steps), ONE), ZERO
    )
    with code.loop("block", ZERO, blocks) as block:
        begin = code.let("begin", add(loop.start, mul(block, tiling.steps)))
        steps = code.let("steps", make.op("min", tiling.steps, sub(loop.stop, begin)))
        end = add(begin, steps)
        slants = [
            code.let(
                "slant",
                add(mul(sub(steps, ONE), a.step_lag), sweeps.reaches.greatest(a.lags.values())),
            )
            for a in axes
        ]
        with code.loop("phase", ZERO, make.op("min", tiling.chunks, make.const(2))) as phase:
            chunk = Var("chunk", INDEX)
            with code.aside() as task, ExitStack() as tiles:
                region = _Region(spans[0], tiling.chunks, phase, chunk, slants[0], code)
                ranges = [(region.first, region.stop)] + [
                    (span.first, add(add(span.first, span.length), slant))
                    for span, slant in zip(spans[1:], slants[1:], strict=True)
                ]
                corners: list[Expr] = []
                for (first, stop), length in list(zip(ranges, tiling.lengths, strict=True))[::-1]:
                    tile = tiles.enter_context(
                        code.loop("tile", ZERO, make.pieces(sub(stop, first), length))
                    )
                    corners.insert(0, code.let("corner", add(first, mul(tile, length))))
                own: dict[Any, Any] = {v: replace(v, serial=next_serial()) for v in carried}
                code.emit(*(Let(copy, variable, loop.span) for variable, copy in own.items()))
                with code.aside() as step:
                    for stmt in loop.body:
                        if stmt in sweeps.accesses:
                            cuts = _cuts(
                                stmt, axes, sub(loop.index, begin), corners, tiling, region, code
                            )
                            stmt = _cut(stmt, list(cuts))
                        code.emit(stmt)
                code.emit(
                    *clone((Loop(loop.index, begin, end, substitute(tuple(step), own), loop.span),))
                )
            code.emit(Launch(chunk, sub(tiling.chunks, phase), tuple(task), loop.span))
        bookkeeping = tuple(stmt for stmt in loop.body if stmt not in sweeps.accesses)
        if carried:
            code.emit(*clone((Loop(loop.index, begin, end, bookkeeping, loop.span),)))


class _Region:
    """A chunk in phase 0, and the wedge after it in phase 1. Leaning back by the lag, it lies
    from `first` to `stop`."""

    def __init__(
        self, span: Span, chunks: Expr, phase: Expr, chunk: Expr, slant: Expr, code: Sketch
    ) -> None:
        width = make.op("quotient", span.length, chunks)
        self.is_wedge = code.let("is_wedge", make.equal(phase, ONE))
        self.is_open = code.let("is_open", make.equal(add(chunk, phase), ZERO))
        self.first = code.let("first", add(span.first, mul(add(chunk, phase), width)))
        is_last = make.equal(chunk, sub(chunks, ONE))
        whole = make.select(
            is_last, add(add(span.first, span.length), slant), add(self.first, width)
        )
        self.stop = code.let(
            "stop", make.select(self.is_wedge, add(self.first, add(slant, slant)), whole)
        )

    def within(self, low: Expr, high: Expr, lag: Expr) -> tuple[Expr, Expr]:
        """Cuts the places of a tile's stage to the region."""
        edge = add(self.first, lag)
        low = make.select(make.any_of(self.is_wedge, self.is_open), low, make.op("max", low, edge))
        return low, make.op("min", high, make.select(self.is_wedge, edge, sub(self.stop, lag)))


def _cuts(
    stage: Stmt,
    axes: Sequence[Axis],
    step: Expr,
    corners: list[Expr],
    tiling: Tiling,
    region: _Region,
    code: Sketch,
) -> Iterator[tuple[Place, Expr, Expr]]:
    for axis, corner, length in zip(axes, corners, tiling.lengths, strict=True):
        lag = code.let("lag", add(mul(step, axis.step_lag), axis.lags[stage]))
        low = sub(corner, lag)
        high = add(low, length)
        if axis is axes[0]:
            low, high = region.within(low, high, lag)
        base = axis.places[stage].base
        yield axis.places[stage], code.let("low", sub(low, base)), code.let("high", sub(high, base))


def _cut(stage: Stmt, cuts: list[tuple[Place, Expr, Expr]]) -> Stmt:
    limits = {place.loop: (low, high) for place, low, high in cuts}

    def visit(stmt: Stmt) -> Stmt:
        changed = map_bodies(stmt, lambda body: tuple(map(visit, body)))
        if isinstance(stmt, Loop) and isinstance(changed, Loop) and stmt in limits:
            low, high = limits[stmt]
            return replace(
                changed, start=make.op("max", stmt.start, low), stop=make.op("min", stmt.stop, high)
            )
        return changed

    here = make.all_of(
        *(make.within(ZERO, low, high) for place, low, high in cuts if place.loop is None)
    )
    return visit(stage) if here == make.TRUE else If(here, (visit(stage),), (), stage.span)
