"""The kernels for a loop over rows of uneven lengths, and the host's choice among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Atomic, Body, Expr, Load, Loop, Reduction, Use, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone
from offloom.ir.types import F64, I64, INDEX, ScalarType
from offloom.plan import ragged as rules
from offloom.plan.kernels import with_polls
from offloom.plan.parts import Partition
from offloom.plan.planner import Planner
from offloom.plan.ragged import Lengths
from offloom.support.schedule import VARIANTS
from offloom.target.gpu import WARP
from offloom.transform.nests import Nest
from offloom.transform.ragged import Ragged

LENGTHS = "<lengths>"
"""The name of the array that brings the rows' statistics to the host."""
_ITEMS_PER_LANE = 16
_FEW_ROWS = 1024
"""On a CPU, a look at more rows would seldom change the choice."""


class Variant(NamedTuple):
    condition: Expr
    build: Callable[[], object]


class RowKernels:
    """With `memory`, code that runs once before, the rows are the same at each launch."""

    def __init__(
        self,
        rows: Ragged,
        partition: Partition,
        planner: Planner,
        shared_out: Callable[[Body], Body],
        memory: Sketch | None,
    ) -> None:
        self.rows, self.partition, self.planner = rows, partition, planner
        self.shared_out, self.memory = shared_out, memory
        self.host, self.gpu = partition.host, partition.gpu

    def variants(self) -> Iterator[Variant]:
        rows, planner, scratch = self.rows, self.planner, self.partition.scratch
        unfit = ("queues", "merge") if scratch.small or scratch.rooms else ()
        wanted = rules.forced(
            rows, planner, "it makes arrays" if planner.schedule.variant in unfit else None
        )
        possible = [
            variant
            for variant in ([wanted] if wanted else VARIANTS)
            if variant not in unfit and not rules.obstacle_to(variant, rows, planner)
        ]
        blind = Lengths(*(Var("unknown", F64),) * 3)
        considered = list(rules.conditions(possible, blind, self.gpu))
        rules.remark_on_choice(rows, [wanted] if wanted else [*considered, "lane"], planner)
        if wanted in ("warp", "group"):
            yield Variant(
                make.TRUE, partial(self._by_teams, const(wanted == "group", make.TRUE.type))
            )
            return
        if wanted == "lane" or not (wanted or considered):
            yield Variant(make.TRUE, self._by_lanes)
            return
        lengths = self._lengths(everything=bool(wanted))
        tests = rules.conditions(possible, lengths, self.gpu)
        if wanted:
            tests = {wanted: make.less(lengths.total, const(rules.MOST_MERGED, F64))}
        if "merge" in tests:
            is_due = make.all_of(tests["merge"], make.less(ZERO, self.partition.total))
            yield Variant(is_due, partial(self._merging, lengths))
        if "queues" in tests:
            yield Variant(tests["queues"], partial(self._in_two_queues, lengths, self._another()))
        if "warp" in tests:
            is_due = make.any_of(tests["group"], tests["warp"])
            yield Variant(is_due, partial(self._by_teams, tests["group"]))
        yield Variant(make.TRUE, self._by_lanes)

    def _array(self, name: str, type: ScalarType, shape: list[Expr]) -> ArrayVar:
        return self.host.array(name, type, shape, "global", home="partials")

    def _partition(self, loop: Loop) -> Partition:
        nest = Nest((loop,), loop.body, loop.reductions, loop.scans)
        return Partition(nest, self.partition.scratch.unused(), self.partition.launcher, self.host)

    def _team(self, is_whole: Expr) -> Expr:
        full = self.gpu.team_lanes
        return self.host.let("lanes", make.select(is_whole, const(full), const(min(WARP, full))))

    def _by_lanes(self) -> None:
        self.partition.by_lanes(with_polls(self.rows.loop.body))

    def _by_teams(self, is_whole: Expr) -> None:
        body = self.shared_out(with_polls(self.rows.loop.body))
        self.partition.by_teams(body, self._team(is_whole))

    # --- Statistics ---

    def _lengths(self, everything: bool) -> Lengths:
        host, count = self.host, self.partition.total
        keeper = self.memory or host
        total, longest = (keeper.mutable(name, const(-1, F64)) for name in ("total", "longest"))
        is_due = make.less(total, const(0, F64))
        if self.gpu.emulated and not everything:
            is_due = make.all_of(is_due, make.at_most(count, const(_FEW_ROWS)))
        with host.when(is_due):
            figures = self._inspection()
            host.assign(total, Load(figures, (ZERO,)))
            host.assign(longest, Load(figures, (ONE,)))
        return Lengths(*(host.let("figure", n) for n in (make.cast(count, F64), total, longest)))

    def _inspection(self) -> ArrayVar:
        host, loop, code = self.host, self.rows.loop, Sketch(self.host.span)
        total, longest = Var("total", F64, True), Var("longest", F64, True)
        marks = {
            "parallel": True,
            "reductions": (Reduction(total, "add"), Reduction(longest, "max")),
        }
        with code.loop("row", loop.start, loop.stop, **marks) as row:
            length = code.let("length", make.cast(self.rows.length(code, row), F64))
            code.assign(total, make.add(total, length))
            code.assign(longest, make.op("max", longest, length))
        (measuring,) = code.body
        assert isinstance(measuring, Loop)
        partition = self._partition(measuring)
        partition.by_lanes(measuring.body)
        figures = host.array(LENGTHS, F64, [const(2)], "global", home="numbers")
        code, section = Sketch(host.span), ((ZERO, ONE),)
        own: dict[Any, Any] = {v: code.mutable(v.name, const(0, F64)) for v in (total, longest)}
        code.emit(*clone(partition.finish(), own))
        for at, variable in enumerate(own.values()):
            code.store(figures, [const(at)], variable)
        lanes = const(self.gpu.team_lanes)
        host.emit(
            Use(figures, section, "device", "overwrite", host.span),
            partition.launcher.enqueue(code, ONE, lanes, in_step=True),
            Use(figures, section, "host", "read", host.span),
        )
        return figures

    # --- Merge path ---

    def _merging(self, lengths: Lengths) -> None:
        """Longer pieces leave fewer for the last lane of a long row to put together."""
        host = self.host
        root = make.mul(make.op("sqrt", lengths.longest), const(0.25, F64))
        each = make.op("max", root, const(_ITEMS_PER_LANE, F64))
        wanted = make.cast(make.op("div", make.add(lengths.total, lengths.rows), each), INDEX)
        most = const(self.partition.resident * (4 if self.gpu.emulated else 2**12))
        parts = host.let("parts", make.op("min", make.add(wanted, ONE), most))
        measuring, pieces, finishing = self.rows.merge_path(parts, self._array)
        ((total, _),) = measuring.scans
        self._partition(measuring).scan(measuring.body, {total: ZERO})
        self._partition(pieces).by_lanes(with_polls(pieces.body))
        self.partition.by_lanes(
            with_polls(clone(finishing.body, {finishing.index: self.rows.loop.index}))
        )

    # --- Two queues ---

    def _another(self) -> Partition:
        """For the teams that take long rows. Its results are combined with the first's."""
        partition, span = self.partition, self.host.span
        teams = make.op("min", partition.total, const(4 * partition.resident))
        loop = Loop(Var("team", INDEX), ZERO, teams, (), span, reductions=partition.scalars)
        another = self._partition(replace(loop, body=self.rows.loop.body))
        partition.others.append(another)
        return another

    def _in_two_queues(self, lengths: Lengths, another: Partition) -> None:
        host, rows = self.host, self.rows
        is_whole = make.less(const(32 * self.gpu.group_lanes, F64), lengths.longest)
        longest = host.let("longest", make.select(is_whole, const(4 * WARP), const(WARP)))
        queue = self._array("long", INDEX, [self.partition.total])
        counter = host.array("count", I64, [ONE], "global", home="device", zeroed=True)
        host.emit(Use(counter, ((ZERO, ZERO),), "device", "update", host.span))

        def note(code: Sketch) -> None:
            code.emit(
                Atomic("add", counter, (ZERO,), const(1, I64), code.span, at := Var("at", I64))
            )
            code.store(queue, [make.cast(at, INDEX)], rows.loop.index)

        self.partition.by_lanes(with_polls(rows.putting_off(partial(make.less, longest), note)))
        code, team = Sketch(host.span), another.nest.loops[0]
        rest = make.trips(team.index, make.cast(Load(counter, (ZERO,)), INDEX))
        with code.loop("turn", ZERO, code.let("turns", make.pieces(rest, team.stop))) as turn:
            row = Load(queue, (make.add(team.index, make.mul(turn, team.stop)),))
            code.emit(*self.shared_out(rows.at(row)))
        another.by_teams(with_polls(code.body), self._team(is_whole))
