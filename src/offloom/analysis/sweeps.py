"""A time loop as a row of stages that sweep over one grid, and how far each must lag the others.

On each of the grid's first axes, a stage either has a parallel loop or stays at one place. If each
runs behind those before it by its lag, it finds all that it needs and overwrites nothing too soon.
All else in the loop must be bookkeeping, which gives the same result whenever it is done again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Families, written_in
from offloom.analysis.bounds import Bounds
from offloom.analysis.facts import Facts
from offloom.analysis.reaches import Reach, Reaches
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Call,
    Check,
    Expr,
    Extent,
    If,
    Let,
    Loop,
    Stmt,
    Store,
    Variable,
    View,
)
from offloom.ir.traverse import assigned_in, contains, defined_in, early_exit, nodes, walk

_MOST_STAGES = 40


class Place(NamedTuple):
    """Of a stage on one axis: at its loop's index plus `base`, or at `base` if it has no loop."""

    loop: Loop | None
    base: Expr
    first: Expr
    stop: Expr
    """All its places lie from `first` up to `stop`."""


class Touch(NamedTuple):
    family: Variable
    writes: bool
    reach: Reach
    """Relative to the stage's place."""


@dataclass
class Axis:
    places: dict[Stmt, Place] = field(default_factory=dict)
    lags: dict[Stmt, Expr] = field(default_factory=dict)
    step_lag: Expr = make.ZERO
    """By how much a whole step must lag the one before it."""
    axis_of: dict[Variable, int] = field(default_factory=dict)
    """Which axis of each family's arrays this is."""


def perfect_loops(stmt: Stmt) -> list[Loop]:
    """The parallel loops that each are the only work in the one before."""
    if not (isinstance(stmt, Loop) and stmt.parallel and not stmt.reductions):
        return []
    *before, last = stmt.body or (None,)
    is_alone = all(isinstance(s, Let) and not isinstance(s.value, Alloc) for s in before)
    return [stmt, *(perfect_loops(last) if last and is_alone else [])]


class Sweeps:
    """`facts` must hold just before the loop."""

    def __init__(self, loop: Loop, facts: Facts, families: Families) -> None:
        self.loop, self.facts, self.families = loop, facts, families
        self.inner = defined_in([loop]) | assigned_in(loop.body)
        self.reaches = Reaches(facts, self.inner)
        private = {v for stmt in loop.body if isinstance(stmt, Loop) for v in defined_in([stmt])}
        self.written = {families.of(array) for array in written_in(loop.body) - private}
        self.accesses = {
            stmt: own
            for stmt in loop.body
            if (own := [a for a in accesses_in((stmt,)) if families.of(a.array) in self.written])
        }
        """Of each stage, to arrays that the loop writes."""
        facts.define_all([loop])

    def is_regular(self) -> bool:
        body = self.loop.body
        for stmt in walk(body):
            shown = stmt.values if isinstance(stmt, Check) else ()
            if isinstance(stmt, Call) or any(isinstance(value, ArrayVar) for value in shown):
                return False
        if early_exit(body) or not 0 < len(self.accesses) <= _MOST_STAGES:
            return False
        return all(
            not (isinstance(stmt, Let) or assigned_in([stmt]) - defined_in([stmt]))
            if stmt in self.accesses
            else not contains([stmt], Loop | Store)
            and not any(isinstance(getattr(s, "value", None), Alloc | View) for s in walk([stmt]))
            and isinstance(stmt, Let | Assign | Check | If)
            for stmt in body
        )

    def axes(self, most: int) -> list[Axis]:
        """As many as can be swept, up to `most`."""
        deepest = max(map(perfect_loops, self.accesses), key=len)
        found: list[Axis] = []
        for depth in range(min(len(deepest), most)):
            if (axis := self._axis(depth, len(deepest))) is None:
                break
            found.append(axis)
        return found

    def _axis(self, depth: int, full_depth: int) -> Axis | None:
        axis = Axis()
        for stage, accesses in self.accesses.items():
            if len(loops := perfect_loops(stage)) == full_depth:
                for access in accesses:
                    if (own := self._axis_along(access, loops[depth])) is not None:
                        axis.axis_of.setdefault(self.families.of(access.array), own)
        touches: dict[Stmt, list[Touch]] = {}
        for stage in self.accesses:
            if (placed := self._placed(stage, axis)) is None:
                return None
            axis.places[stage], touches[stage] = placed
        self._set_lags(axis, touches)
        is_far = any(
            isinstance(part, Extent) and part.array in self.written for part in nodes(axis.step_lag)
        )
        return None if is_far else axis

    def _axis_along(self, access: Access, loop: Loop) -> int | None:
        symbols = self.facts.symbols
        for axis, subscript in enumerate(access.indices):
            ranks = poly.unknowns(symbols.polynomial(subscript))
            if any(loop.index in symbols.table[rank].variables for rank in ranks):
                return axis
        return None

    def _placed(self, stage: Stmt, axis: Axis) -> tuple[Place, list[Touch]] | None:
        reaches, families = self.reaches, self.families
        # The first gives the stage its place. An array off the grid may count its rows otherwise.
        own = sorted(
            self.accesses[stage],
            key=lambda access: (families.of(access.array) not in axis.axis_of, not access.writes),
        )
        on_grid = [a for a in own if families.of(a.array) in axis.axis_of]
        if not on_grid:
            return None
        leader = on_grid[0]
        loops = (
            s
            for s in perfect_loops(stage)
            if self._axis_along(leader, s) == axis.axis_of[families.of(leader.array)]
        )
        loop = next(loops, None)
        found: list[Touch] = []
        for access in own:
            family = families.of(access.array)
            position = axis.axis_of.get(family)
            if position is None:
                # One stage at one place may keep records of its own, such as a receiver's trace.
                users = (
                    s
                    for s, others in self.accesses.items()
                    if any(families.of(a.array) is family for a in others)
                )
                if list(users) != [stage]:
                    return None
                if loop is None:
                    continue
                if (position := self._axis_along(access, loop)) is None:
                    return None
                axis.axis_of[family] = position
            if (reach := reaches.of(access, position, loop)) is None:
                return None
            found.append(Touch(family, access.writes, reach))
        base = found[0].reach.low
        ends = (loop.start, loop.stop) if loop else (make.ZERO, make.ONE)
        first, stop = (self._outside(make.add(end, base)) for end in ends)
        if first is None or stop is None:
            return None
        back = reaches.minus(make.ZERO, base)
        grouped: dict[tuple[Variable, bool], list[Reach]] = {}
        for touch in found:
            grouped.setdefault(touch[:2], []).append(reaches.moved(touch.reach, Reach(back, back)))
        return Place(loop, base, first, stop), [
            Touch(*key, reaches.hull(rs)) for key, rs in grouped.items()
        ]

    def _outside(self, value: Expr) -> Expr | None:
        bounds = Bounds(self.facts, self.inner)
        polynomial = self.facts.symbols.polynomial(value)
        return bounds.expression(polynomial) if bounds.is_outer(polynomial) else None

    def _set_lags(self, axis: Axis, touches: dict[Stmt, list[Touch]]) -> None:
        reaches = self.reaches

        def distances(first: Stmt, second: Stmt) -> Iterator[Expr]:
            for a in touches[first]:
                for b in touches[second]:
                    if a.family is b.family and (a.writes or b.writes):
                        yield reaches.minus(a.reach.high, b.reach.low)
                        yield reaches.minus(b.reach.high, a.reach.low)

        def needed(stage: Stmt) -> Iterator[Expr]:
            return (
                reaches.plus(lag, d)
                for other, lag in axis.lags.items()
                for d in distances(other, stage)
            )

        for stage in touches:
            axis.lags[stage] = reaches.greatest([make.ZERO, *needed(stage)])
        again = (reaches.minus(lag, axis.lags[stage]) for stage in touches for lag in needed(stage))
        axis.step_lag = reaches.greatest([make.ZERO, *again])
