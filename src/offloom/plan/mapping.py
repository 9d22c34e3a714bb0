"""Choose how a parallel nest runs on groups and lanes.

What is best depends on the sizes, so a nest may get several kernels, among which the host picks at
each launch. `grids.py` and `parts.py` build them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.bounds import UPPER, Bounds
from offloom.analysis.context import map_loops
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays
from offloom.analysis.reductions import ORDERED
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Body, Expr, If, Loop, Reduction, Repeat, Stmt, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    defined_in,
    has_loop,
    map_bodies,
    map_statements,
    walk,
)
from offloom.ir.types import F64
from offloom.plan import costs
from offloom.plan.cpu_kernels import runs_in_strips
from offloom.plan.grids import plain_grid, staged_grid
from offloom.plan.kernels import Launcher, with_polls
from offloom.plan.parts import Partition
from offloom.plan.planner import Planner
from offloom.plan.ragged import LEAST_SHARED
from offloom.plan.row_kernels import RowKernels, Variant
from offloom.target.gpu import WARP
from offloom.transform.flatten import flatten
from offloom.transform.fused_sums import fuse_sums
from offloom.transform.nests import Nest, nest_of, total_of
from offloom.transform.ragged import Ragged, ragged
from offloom.transform.scratch import Scratch
from offloom.transform.segment import Parts, around_only_loop, can_segment, segment
from offloom.transform.unroll import is_short
from offloom.transform.updates import with_atomics

_LEAST_SEGMENT = 64
"""Iterations for each lane, in a segment of a reduction."""
_LAUNCH_CYCLES = 20_000
"""The work that a team does in the time that an iteration's own launches would take."""
_LOCAL_COPY_BYTES = 16384
_MOST_PLACES = 4


class Launches(NamedTuple):
    host: Body
    finish: Body
    """What one group must run in step afterwards. It assigns the targets of the reductions."""


class _Inner(NamedTuple):
    """The loops in a nest's body that a team could share out."""

    trips: Expr
    """Of the longest, at most."""
    along_memory: bool
    """They walk along memory, where the nest's own loops do not."""


def is_shareable(stmt: Stmt) -> bool:
    is_free = isinstance(stmt, Loop) and (
        stmt.scans or (stmt.parallel and not reduces_arrays(stmt))
    )
    return bool(is_free) and not is_short(stmt, LEAST_SHARED - 1)  # type: ignore[arg-type]


class Mapper:
    """`offload` gives the host's code for a serial loop. `facts` must hold before each nest."""

    def __init__(
        self, planner: Planner, facts: Facts, launcher: Launcher, offload: Callable[[Loop], Body]
    ) -> None:
        self.planner, self.facts, self.launcher, self.offload = planner, facts, launcher, offload
        self.gpu = launcher.gpu
        self.capacity = self.gpu.units * self.gpu.lanes_per_unit

    def launches(self, loop: Loop, cells: Mapping[Any, Expr], memory: Sketch | None) -> Launches:
        """`memory` is as `RowKernels` wants it."""
        facts, host = self.facts, Sketch(loop.span)
        (flat,) = map_loops((loop,), facts, lambda s: [(_is_stream(s) and flatten(s, facts)) or s])
        assert isinstance(flat, Loop)
        facts.define_all([flat])
        nest = self._arranged(nest_of(flat, self.launcher.aliases))
        scratch = Scratch(nest.loops, nest.body, facts)
        assert scratch.obstacle is None
        is_ragged = len(nest.loops) == 1 and bool(ragged(nest.as_loop(), self.launcher.aliases))
        partition = Partition(nest, scratch, self.launcher, host, uneven=is_ragged)
        self._remark(loop, nest)
        if nest.scans:
            partition.scan(with_polls(nest.body), cells)
        else:
            is_changed = _depth(flat) != _depth(loop)
            by_axes = nest_of(loop, self.launcher.aliases) if is_changed else nest
            _choose(self._variants(nest, by_axes, partition, host, memory), host)
        return Launches(host.body, partition.finish())

    def _variants(
        self, nest: Nest, by_axes: Nest, partition: Partition, host: Sketch, memory: Sketch | None
    ) -> Iterator[Variant]:
        """In order of preference. The last one always applies.

        The indices of flattened loops run past their axes, which staging and the sections of
        further launches rely on. `by_axes` is the nest as it was.
        """
        arrays = {t: operator for t, operator in nest.reductions if isinstance(t, ArrayVar)}
        original, total, lanes = nest, partition.total, self.gpu.group_lanes
        nest = replace(nest, body=with_atomics(nest.body, arrays))
        if not self.planner.options.exact:
            whole = fuse_sums(replace(nest.loops[0], body=nest.body, reductions=nest.reductions))
            nest = replace(nest, body=map_statements(whole.body, lambda stmt: [fuse_sums(stmt)]))
        if partition.uneven:
            rows = Ragged(nest.as_loop(), self.launcher.aliases)
            yield from RowKernels(
                rows, partition, self.planner, self._shared_out, memory
            ).variants()
            return
        inner, parts = self._inner(nest), around_only_loop(nest)
        is_plain = not (partition.scalars or partition.scratch.rooms)
        placed = (
            replace(nest, body=partition.scratch.placed(nest.body, host, None, None))
            if is_plain
            else nest
        )

        if (
            inner
            and parts
            and can_segment(nest, parts, self.launcher.aliases)
            and not partition.scratch.small
            and is_plain
        ):
            yield self._segmented(nest, parts, inner, total, host)
        elif (
            inner
            and set(by_axes.indices) == set(nest.indices)
            and (few := min(self.capacity // (4 * lanes), partition.most)) > 1
        ):
            cycles, count = costs.work_of(original.as_loop()).cycles, make.cast(total, F64)
            least = make.mul(make.mul(count, count), const(_LAUNCH_CYCLES, F64))
            is_long = make.at_most(const(4 * _LEAST_SEGMENT**2), inner.trips)
            yield Variant(
                make.all_of(make.less(total, const(few)), is_long, make.less(least, cycles)),
                lambda: host.emit(*self.offload(partition.one_by_one(by_axes.body))),
            )
        if (
            by_axes is original
            and is_plain
            and not arrays
            and (staged := staged_grid(placed, self.launcher, self.facts))
        ):
            names = ", ".join(f"'{array.name}'" for array in staged.arrays)
            message = f"reads {names} from local memory, in tiles of {staged.tile}"
            self.planner.remark(nest.span, "staged", message)
            yield Variant(staged.condition, partial(host.emit, staged.launch))
        if inner and (self.gpu.team_lanes > 1 or inner.along_memory):
            least_trips = LEAST_SHARED * (1 if inner.along_memory else 4)
            is_idle = (
                make.TRUE if inner.along_memory else make.less(total, const(self.capacity // 4))
            )
            yield Variant(
                make.all_of(is_idle, make.at_most(const(least_trips), inner.trips)),
                partial(self._by_teams, nest, partition, inner.trips),
            )
        if arrays and all(array.type.ndim and array.type.element.bits >= 32 for array in arrays):
            bits = min(_LOCAL_COPY_BYTES, self.gpu.local_bytes // 2) * 8
            room = bits // sum(array.type.element.bits for array in arrays)
            most = make.op("min", const(room), total)
            fits = make.all_of(
                *(make.at_most(make.product(make.shape_of(a)), most) for a in arrays)
            )
            copied = {Reduction(*update): room for update in arrays.items()}
            body = (original if self.gpu.team_lanes == 1 else nest).body  # One lane has no rivals.
            yield Variant(fits, partial(partition.by_lanes, with_polls(body), copied))
        # A grid would leave a few long iterations all to one core.
        is_uneven = self.gpu.emulated and nest.loops[0].declared and has_loop(nest.body)
        if is_plain and not (is_uneven or (self.gpu.emulated and runs_in_strips(nest, nest.body))):
            yield Variant(make.TRUE, partial(plain_grid, placed, self.launcher, host))
        else:
            yield Variant(make.TRUE, partial(partition.by_lanes, with_polls(nest.body)))

    def _by_teams(self, nest: Nest, partition: Partition, trips: Expr) -> None:
        full, warp = self.gpu.team_lanes, min(WARP, self.gpu.team_lanes)
        fills = make.at_most(const(self.capacity // warp), partition.total)
        longest = make.select(fills, const(32 * warp), const(2 * warp))
        lanes = make.select(make.at_most(trips, longest), const(warp), const(full))
        partition.by_teams(
            self._shared_out(with_polls(nest.body)), partition.host.let("lanes", lanes)
        )

    def _segmented(
        self, nest: Nest, parts: Parts, inner: _Inner, total: Expr, host: Sketch
    ) -> Variant:
        """For a few long reductions."""
        width = self.gpu.group_lanes if inner.along_memory else 1
        wanted = make.op("quotient", const(2 * self.capacity // width), make.op("max", total, ONE))
        possible = make.op("quotient", inner.trips, const(_LEAST_SEGMENT * min(width, WARP)))
        count = make.op("min", wanted, possible)

        def build() -> None:
            segments = host.let("segments", count)
            first, second = segment(nest, parts, segments, host)
            scratch = Scratch((), (), self.facts)
            if inner.along_memory:
                length = make.op("quotient", inner.trips, segments)
                self._by_teams(first, Partition(first, scratch, self.launcher, host), length)
            else:
                plain_grid(first, self.launcher, host)
            self._by_teams(second, Partition(second, scratch, self.launcher, host), segments)

        return Variant(make.at_most(const(4), count), build)

    # --- Loops and memory ---

    def _arranged(self, nest: Nest) -> Nest:
        """With the loop last that walks along memory, unless the order of iterations counts."""
        if nest.scans or any(operator in ORDERED for _, operator in nest.reductions):
            return nest
        moving = [loop for loop in reversed(nest.loops) if self._cost(nest.body, loop.index)]
        last = min(moving or nest.loops[-1:], key=lambda loop: self._cost(nest.body, loop.index))
        return replace(nest, loops=(*(loop for loop in nest.loops if loop is not last), last))

    def _cost(self, body: Body, index: Var) -> int:
        """Of the body's accesses, if neighbouring lanes had successive values of the index."""
        own = defined_in(body)
        return sum(
            self._access_cost(access, index)
            * (1 + access.writes)
            * 4 ** sum(isinstance(s, Loop) for s in access.path)
            for access in accesses_in(body)
            if access.array not in own
        )

    def _access_cost(self, access: Access, index: Var) -> int:
        symbols, strides = self.facts.symbols, access.array.type.strides
        for axis, subscript in enumerate(access.indices):
            value = symbols.polynomial(subscript)
            if any(index in symbols.table[rank].variables for rank in poly.unknowns(value)):
                step = poly.value_of(poly.split(value, symbols.rank(index))[0])
                stride = strides[axis] or (1 if axis == len(strides) - 1 else None)
                is_near = step is not None and stride and abs(step * stride) <= costs.STRIDED_ACCESS
                return 1 if is_near else costs.STRIDED_ACCESS
        return 0

    def _inner(self, nest: Nest) -> _Inner | None:
        """None if a team would be left waiting for one lane, or nothing tells their length."""
        own = defined_in(nest.body) | assigned_in(nest.body) | set(nest.indices)
        trips: list[Expr] = []
        gain = 0

        def visit(body: Body, loops: list[Loop]) -> bool:
            nonlocal gain
            for stmt in body:
                if isinstance(stmt, Loop) and is_shareable(stmt):
                    shared = self._arranged(nest_of(stmt, self.launcher.aliases))
                    bounds = Bounds(self.facts, own, loops)
                    counts = (self.facts.symbols.polynomial(count) for count in shared.counts)
                    most = [bounds.expression(bounds.of(count, UPPER)) for count in counts]
                    trips.extend([] if None in most else [total_of(most)])  # type: ignore[arg-type]
                    gain += self._cost(shared.body, nest.indices[-1])
                    gain -= self._cost(shared.body, shared.indices[-1])
                elif isinstance(stmt, Loop | Repeat) and not any(map(is_shareable, walk([stmt]))):
                    if isinstance(stmt, Repeat) or not is_short(stmt, LEAST_SHARED):
                        return False
                else:
                    around = [*loops, stmt] if isinstance(stmt, Loop) else loops
                    if not all(visit(inner, around) for inner in bodies(stmt)):
                        return False
            return True

        if not (visit(nest.body, list(nest.loops)) and trips):
            return None
        return _Inner(reduce(partial(make.op, "max"), dict.fromkeys(trips)), gain > 0)

    def _shared_out(self, body: Body) -> Body:
        """Marks the loops that a team shares out. A nest of them becomes one loop."""
        code = Sketch(body[0].span)
        for stmt in body:
            if not (isinstance(stmt, Loop) and is_shareable(stmt)):
                code.emit(map_bodies(stmt, lambda inner: inner and self._shared_out(inner)))
            elif len((nest := self._arranged(nest_of(stmt, self.launcher.aliases))).loops) == 1:
                code.emit(replace(stmt, vector=True))
            else:
                marks = {"reductions": nest.reductions, "scans": nest.scans}
                with code.loop("flat", ZERO, total_of(nest.counts), vector=True, **marks) as flat:
                    nest.at_flat(flat, code, modest=False)
                    code.emit(*nest.body)
        return code.body

    def _remark(self, original: Loop, nest: Nest) -> None:
        planner = self.planner
        planner.remark(
            original.span, "parallel", "runs on the device" + ", as a scan" * bool(nest.scans)
        )
        for target, operator in nest.reductions:
            how = "atomic updates" if isinstance(target, ArrayVar) else "a tree of partial results"
            planner.remark_on_reduction(original.span, target, operator, how)
        for inner in walk(original.body):
            if not isinstance(inner, Loop) or inner.span.line == original.span.line:
                continue
            if inner.parallel or inner.scans:
                message = (
                    f"its iterations are independent, in the kernel of line {original.span.line}"
                )
                planner.remark(inner.span, "parallel", message)
            else:
                planner.remark(inner.span, "serial", planner.obstacle_of(inner))


def _is_stream(loop: Loop) -> bool:
    """Whether it is a nest of two loops that reads no array in many places."""
    places = Counter(array for array, _ in {access[:2] for access in accesses_in(loop.body)})
    return _depth(loop) == 2 and max(places.values(), default=0) <= _MOST_PLACES


def _depth(loop: Loop) -> int:
    return sum(isinstance(stmt, Loop) for stmt in walk([loop]))


def _choose(variants: Iterator[Variant], host: Sketch) -> None:
    """Has the host take the first one whose condition holds."""
    condition, build = next(variants)
    if condition == make.TRUE:
        build()
    elif condition == make.FALSE:
        _choose(variants, host)
    else:
        # The others first, since a variant that goes back to the offloader redefines the indices.
        with host.aside() as otherwise:
            _choose(variants, host)
        with host.aside() as then:
            build()
        host.emit(If(condition, tuple(then), tuple(otherwise), host.span))
