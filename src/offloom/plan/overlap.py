"""Choose the loops whose iterations overlap on one core, to hide latency or share reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.accesses import accesses_in, contents_used
from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reads_only_ahead
from offloom.analysis.reductions import keeps_an_order
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import (
    ArrayVar,
    Block,
    Body,
    Expr,
    Extent,
    Function,
    If,
    Let,
    Loop,
    Repeat,
    Stmt,
    Store,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    contains,
    has_loop,
    map_bodies,
    map_statements,
    nodes_in,
    variables,
    walk,
)
from offloom.plan.costs import own_cost, recurrence_latency
from offloom.plan.planner import Planner
from offloom.plan.threads import THREADS
from offloom.transform.interchange import inner_loop
from offloom.transform.interleave import merged_loops, side_by_side, staggered
from offloom.transform.jam import differing
from offloom.transform.spread import over_copies
from offloom.transform.wavefront import Front, front_of, in_waves

_LARGEST_ROW = 250
"""In expression nodes."""
_LIGHT_TERM = 8
"""In cycles. A heavier one gains nothing from sharing reads."""
_ACCUMULATORS = 16
_MOST_COPIES, _MOST_BINS = 8, 512
_LEAST_SPREAD = 32768
"""The iterations that pay for clearing and adding up the copies."""
_LONG_WAIT = 4
"""In cycles. A shorter recurrence keeps a core busy by itself."""
_BAND = 32
_LEAST_TILE = 256
_WHOLE = const(2**40)


def form_wavefronts(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)
    rows = planner.schedule.rows_in_step

    def front(stmt: Stmt) -> Front | None:
        if not isinstance(stmt, Loop) or stmt.parallel or stmt.rare or rows < 2:
            return None
        inner = [s for s in walk(stmt.body) if isinstance(s, Loop | Repeat)]
        if len(inner) != 1 or not isinstance(inner[0], Loop) or inner[0].parallel:
            return None
        if len(nodes_in(stmt.body)) > _LARGEST_ROW or not contains(inner[0].body, Store):
            return None
        found = front_of(stmt, facts, aliases, planner.options.exact)
        return None if found is None or reads_only_ahead(inner[0], facts, aliases) else found

    def overlapped(loop: Loop, found: Front) -> Body:
        inner = loop.body[found.at]
        assert isinstance(inner, Loop)
        waits = recurrence_latency(inner, facts) >= _LONG_WAIT
        has_tiles = inner_loop(loop) and planner.cpu.threaded
        if not (waits or has_tiles):
            return (loop,)
        message = f"runs as a wavefront, each iteration {found.lag} behind the one before"
        planner.remark(loop.span, "tiled", message)
        length = make.trips(inner.start, inner.stop)
        if not has_tiles:
            is_long = make.less(const(rows * found.lag), length) if found.has_edges else make.TRUE
            return staggered(loop, found.at, rows, found.lag, is_long)
        code = Sketch(loop.span)
        tile = in_waves(loop, found, *_tile_of(length, found.lag, code), code)
        in_step = staggered(tile, found.at, rows, found.lag, make.TRUE) if waits else (tile,)
        return map_statements(
            code.body,
            lambda stmt: (
                in_step if isinstance(stmt, Loop) and stmt.index is tile.index else (stmt,)
            ),
        )

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            if isinstance(stmt, Loop) and (found := front(stmt)):
                result += overlapped(stmt, found)
            else:
                result.append(descend(stmt, facts, visit) if bodies(stmt) else stmt)
        return tuple(result)

    return replace(function, body=visit(function.body))


def _tile_of(length: Expr, lag: int, code: Sketch) -> tuple[Expr, Expr]:
    """Two tiles of a band for each thread, or else the whole nest."""
    least = const(max(_LEAST_TILE, _BAND * lag))
    slanted = make.add(length, const(_BAND * lag))
    width = make.op("max", make.pieces(slanted, make.mul(THREADS, const(2))), least)
    shares = code.let(
        "shares",
        make.all_of(make.less(make.ONE, THREADS), make.at_most(make.mul(const(4), least), length)),
    )
    return (
        code.let("height", make.select(shares, const(_BAND), _WHOLE)),
        code.let("width", make.select(shares, width, make.mul(_WHOLE, const(2 * lag)))),
    )


def interleave_rows(function: Function, planner: Planner) -> Function:
    def visit(body: Body) -> Iterable[Stmt]:
        for stmt in body:
            rows = _rows_in_step(stmt, planner) if isinstance(stmt, Loop) else 1
            if isinstance(stmt, Loop) and rows > 1:
                planner.remark(stmt.span, "tiled", f"{rows} iterations share each inner loop")
                yield from side_by_side(stmt, rows)
            elif isinstance(stmt, Loop) and stmt.vector:
                yield stmt
            else:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))

    return replace(function, body=tuple(visit(function.body)))


def spread_histograms(function: Function, planner: Planner) -> Function:
    def change(loop: Stmt) -> Iterable[Stmt]:
        if not isinstance(loop, Loop) or loop.rare or has_loop(loop.body):
            return (loop,)
        size, rows = len(nodes_in(loop.body)), planner.schedule.rows_in_step
        match loop.reductions:
            case ((ArrayVar(type=type) as array, "add"),) if type.ndim == 1 and rows > 1:
                copies = min(2 * rows, _LARGEST_ROW // size, _MOST_COPIES)
                pays = make.all_of(
                    make.at_most(Extent(array, 0), const(_MOST_BINS)),
                    make.less(const(_LEAST_SPREAD), make.sub(loop.stop, loop.start)),
                )
                if copies >= _MOST_COPIES // 2:
                    message = f"takes turns with {copies} copies of '{array.name}', if it is small"
                    planner.remark(loop.span, "reduction", message)
                    return over_copies(loop, array, "add", copies, _MOST_BINS, pays)
        return (loop,)

    return replace(function, body=map_statements(function.body, change))


def _rows_in_step(loop: Loop, planner: Planner) -> int:
    rows = planner.schedule.rows_in_step
    inner = [s for s in walk(loop.body) if isinstance(s, Loop) and not s.rare]
    if (
        not (loop.parallel and inner)
        or loop.vector
        or loop.rare
        or any(has_loop(s.body) for s in inner)
        or contains(loop.body, Repeat | Block)
        or (size := len(nodes_in(loop.body))) > 4 * _LARGEST_ROW
        or keeps_an_order(loop.body, loop.reductions)
        or not set(inner) <= set(merged_loops(loop))
    ):
        return 1
    own, updated = differing(loop), {target for target, _ in loop.reductions}
    # A lane could otherwise update what another row's lane does.
    if any(
        a.array in updated and not own.isdisjoint(contents_used(*a.indices))
        for s in inner
        for a in accesses_in(s.body)
    ):
        return 1

    def shared_streams(stmt: Loop) -> list[bool]:
        moving = (a for a in accesses_in(stmt.body) if stmt.index in variables(*a.indices))
        return [
            own.isdisjoint(contents_used(*a.indices)) and (a.array in updated or a.array not in own)
            for a in moving
        ]

    def gains(stmt: Loop) -> bool:
        if not stmt.vector:
            carries = assigned_in(stmt.body) - {s.variable for s in stmt.body if isinstance(s, Let)}
            return any(v.type.is_float for v in carries) and not contains(stmt.body, If)  # type: ignore[union-attr]
        accumulates = stmt.reductions or any(a.array in updated for a in accesses_in(stmt.body))
        is_light = sum(map(own_cost, walk(stmt.body))) <= _LIGHT_TERM
        return bool(accumulates) and is_light and any(shared_streams(stmt))

    if not any(map(gains, inner)):
        return 1
    if size > _LARGEST_ROW:
        rows //= 2
    elif all(s.vector and all(shared_streams(s)) for s in inner):
        rows *= 2
    return min(rows, _ACCUMULATORS // max(max(len(s.reductions) for s in inner), 1))
