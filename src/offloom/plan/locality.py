"""Choose the tiles and buffers that keep data in the CPU's caches. Each function is one pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, Families, bindings, with_sources
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays
from offloom.analysis.sweeps import Axis, Sweeps, perfect_loops
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add, const, mul
from offloom.ir.nodes import (
    Body,
    Call,
    Enqueue,
    Expr,
    Function,
    Loop,
    Stmt,
    Use,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    bodies,
    clone,
    contains,
    defined_in,
    has_loop,
    is_stable,
    map_statements,
    used_in,
    walk,
)
from offloom.ir.types import F64
from offloom.plan import costs
from offloom.plan.planner import Planner
from offloom.plan.threads import THREADS
from offloom.transform.distribute import distribute
from offloom.transform.interchange import inner_loop
from offloom.transform.invariants import unless_empty
from offloom.transform.line_buffers import Pipeline
from offloom.transform.recycle import recycle
from offloom.transform.tile import tile
from offloom.transform.time_tile import Span, Tiling, span_of, time_tile

_NEAREST_CACHE = 24 * 1024
"""What a tile of one stage may take of the cache that is nearest to a core."""
_MOST_STEPS = 64
_LEAST_STEPS = 4
_ENDLESS = const(2**60)
_TILE_BITS = 2048
"""Of a row of a tile that is read across memory."""
_BLOCK = 1024
"""Of a pipeline over one axis."""


def tile_time_loops(function: Function, planner: Planner) -> Function:
    facts = Facts.at_entry(function)
    if not planner.schedule.time_tile:
        return function

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            if (
                isinstance(stmt, Loop)
                and _may_sweep(stmt)
                and (tiled := _tiled(stmt, function, facts, planner))
            ):
                result.append(tiled)
            elif bodies(stmt) and not (
                isinstance(stmt, Loop) and stmt.parallel and not stmt.reductions
            ):
                result.append(descend(stmt, facts, visit))
            else:
                result.append(stmt)
        return tuple(result)

    return replace(function, body=visit(function.body))


def _may_sweep(loop: Loop) -> bool:
    repeats = not loop.parallel or (reduces_arrays(loop) and not costs.walks_over_data(loop))
    is_steady = is_stable(loop.start) and is_stable(loop.stop)
    return (
        repeats
        and is_steady
        and any(map(perfect_loops, loop.body))
        and not contains(loop.body, Use | Enqueue)
    )


def _tiled(original: Loop, function: Function, facts: Facts, planner: Planner) -> Stmt | None:
    (loop,) = clone((original,))
    assert isinstance(loop, Loop)
    depth = max(len(perfect_loops(stmt)) for stmt in loop.body)
    # Loops along opposite edges of the grid may have been fused.
    apart: list[Stmt] = []
    for stmt in loop.body:
        is_edge = isinstance(stmt, Loop) and 0 < len(perfect_loops(stmt)) < depth
        apart += distribute(stmt, lambda _: True) if isinstance(stmt, Loop) and is_edge else [stmt]
    if (recycled := recycle(replace(loop, body=tuple(apart)), facts)) is None:
        return None
    before, loop = recycled
    facts.symbols.undefine(defined_in([loop]))
    with facts.scope():
        for stmt in before:
            facts.step_over(stmt)
        whole = replace(function, body=(*function.body, *before, loop))
        sweeps = Sweeps(loop, facts, Families(whole))
        if not (
            sweeps.is_regular()
            and _have_one_layout(whole, sweeps)
            and (axes := sweeps.axes(most=2))
        ):
            return None
        code = Sketch(loop.span)
        code.emit(*before)
        spans = [span_of(axis, sweeps, code) for axis in axes]
        time_tile(sweeps, axes, spans, _tiling(sweeps, axes, spans, planner, code), code)
    planner.remark(
        loop.span, "tiled", "several steps run on each piece of the arrays while it is in the cache"
    )
    return unless_empty(original, code.body)


def _have_one_layout(function: Function, sweeps: Sweeps) -> bool:
    """Whether equal subscripts are the only way for the written arrays to reach one element."""
    families = sweeps.families
    used = {access.array for accesses in sweeps.accesses.values() for access in accesses}
    sources = with_sources(used, function.body)
    for stmt in walk(function.body):
        is_view = isinstance(stmt, Call) or isinstance(getattr(stmt, "value", None), View)
        if is_view and any(given and variable in sources for variable, given in bindings(stmt)):
            return False
    return not any(
        families.of(next(iter(pair))) in sweeps.written and pair <= sources
        for pair in function.overlaps
    )


def _tiling(
    sweeps: Sweeps, axes: Sequence[Axis], spans: Sequence[Span], planner: Planner, code: Sketch
) -> Tiling:
    scale, cpu, loop = planner.schedule.time_tile, planner.cpu, sweeps.loop

    def fitting(room: float, size: Expr) -> Expr:
        return make.op("quotient", const(int(room * scale)), make.op("max", size, ONE))

    lag = code.let("lag", make.op("max", axes[0].step_lag, ONE))
    window = add(mul(const(2), lag), const(2))
    line = code.let("line", _bytes_per_place(sweeps, axes))
    lengths: list[Expr] = []
    if len(axes) > 1:
        # Whole vectors where this is the last axis; else rows of which a window stays in the cache.
        rows = make.op(
            "max",
            fitting(cpu.core_cache_bytes * 1.5, mul(window, line)),
            mul(const(4), axes[1].step_lag),
        )
        most = make.select(make.at_most(line, const(256)), fitting(_NEAREST_CACHE, line), rows)
        most = make.op("max", most, ONE)
        count = make.op("max", spans[1].length, ONE)
        lengths = [
            code.let("length", make.select(make.less(count, mul(const(2), most)), _ENDLESS, most))
        ]
        line = code.let("line", mul(line, make.op("min", lengths[0], count)))
    least = make.select(make.at_most(line, const(256)), ONE, mul(window, const(2)))
    length = code.let("length", make.op("max", fitting(_NEAREST_CACHE, line), least))

    def steps_within(room: float) -> Expr:
        return make.op("quotient", make.trips(add(length, window), fitting(room, line)), lag)

    in_shared = make.op("min", steps_within(cpu.shared_cache_bytes / 4), const(4 * _LEAST_STEPS))
    steps = make.op(
        "min",
        make.op("max", steps_within(cpu.core_cache_bytes * 0.6), in_shared),
        const(_MOST_STEPS),
    )
    # The wedges between chunks must not meet, and should be a small part of the work.
    reach = add(lag, sweeps.reaches.greatest(axes[0].lags.values()))
    widths = code.let(
        "widths", make.op("quotient", make.op("quotient", spans[0].length, THREADS), reach)
    )
    is_wide = code.let("is_wide", make.at_most(const(4), widths))
    steps = make.op("min", steps, make.op("quotient", widths, const(4)))
    if axes[0].step_lag == ZERO and len({axis.step_lag for axis in axes}) == 1:
        steps = _ENDLESS
    steps = code.let("steps", make.select(is_wide, make.op("max", steps, ONE), ONE))
    one_block = replace(
        loop, stop=add(loop.start, make.op("min", steps, make.trips(loop.start, loop.stop)))
    )
    work = const(4 * costs.THREAD_WORK * planner.schedule.thread_work, F64)
    shares = make.all_of(is_wide, make.at_most(work, costs.work_of(one_block).cycles))
    chunks = code.let("chunks", make.select(shares, THREADS, ONE)) if cpu.threaded else ONE
    return Tiling(
        steps,
        chunks,
        [code.let("length", make.select(is_wide, n, _ENDLESS)) for n in (length, *lengths)],
    )


def _bytes_per_place(sweeps: Sweeps, axes: Sequence[Axis]) -> Expr:
    """Of all the arrays that the largest stages use."""
    depth = max(len(perfect_loops(stage)) for stage in sweeps.accesses)
    stages = tuple(stage for stage in sweeps.accesses if len(perfect_loops(stage)) == depth)
    inner = defined_in([sweeps.loop])
    sample = next(
        a.array for a in accesses_in(stages) if sweeps.families.of(a.array) in axes[-1].axis_of
    )
    axis = axes[-1].axis_of[sweeps.families.of(sample)]
    outer = min(with_sources([sample], sweeps.loop.body) - inner, key=lambda array: array.serial)
    arrays = {a.array for a in accesses_in(stages) if a.array.type.ndim >= sample.type.ndim}
    size = sum(array.type.element.bits // 8 for array in arrays - defined_in(stages))
    return make.op(
        "min", make.product([const(size), *make.shape_of(outer)[axis + 1 :]]), const(2**30)
    )


def tile_transpositions(function: Function, planner: Planner) -> Function:
    """Where one access walks along memory in the inner loop, and another in the outer one."""

    def change(stmt: Stmt) -> Iterable[Stmt]:
        if (
            len(perfect_loops(stmt)) != 2
            or not isinstance(stmt, Loop)
            or not (inner := inner_loop(stmt))
        ):
            return (stmt,)
        across = [
            access
            for access in accesses_in(inner.body)
            if costs.is_adjacent(access, inner.index) is False
            and costs.is_adjacent(access, stmt.index)
        ]
        if not across or has_loop(inner.body) or not planner.schedule.cache_tile:
            return (stmt,)
        side = max(
            int(_TILE_BITS * planner.schedule.cache_tile) // across[0].array.type.element.bits, 2
        )
        planner.remark(
            stmt.span,
            "tiled",
            f"runs in tiles of {side} by {side}, since it walks across '{across[0].array.name}'",
        )
        return tile(stmt, inner, side)

    return replace(function, body=map_statements(function.body, change))


def buffer_lines(function: Function, planner: Planner) -> Function:
    facts, aliases, uses = (
        Facts.at_entry(function),
        Aliases(function),
        Counter(used_in(function.body)),
    )
    if not planner.schedule.line_buffers:
        return function

    def visit(body: Body) -> Body:
        body = tuple(
            descend(stmt, facts, visit)
            if bodies(stmt) and not (isinstance(stmt, Loop) and stmt.parallel)
            else stmt
            for stmt in in_order(body, facts)
        )
        made = allocations(body)
        ends = [
            s
            for s in body
            if isinstance(s, Loop) and s.parallel and not made.keys().isdisjoint(used_in([s]))
        ]
        for final in reversed(ends):
            if (
                final not in body
                or len((pipeline := Pipeline(body, body.index(final), uses, aliases)).stages) < 2
            ):
                continue
            for stmt in in_order(body, facts):
                if stmt is final and (changed := pipeline.buffered(facts, THREADS, _BLOCK)):
                    for let in pipeline.temporaries.values():
                        planner.remark(
                            let.span,
                            "fused",
                            "keeps only the rows that are still needed",
                        )
                    body = changed
        return body

    return replace(function, body=visit(function.body))
