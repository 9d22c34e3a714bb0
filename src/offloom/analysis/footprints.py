"""Which sections of which arrays a stretch of code needs, and which it changes.

A footprint is a box for each way in which an array is used. An "overwrite" is exact: each of its
elements is surely written. A "read" or an "update" may be too large, and leaves out what the code
has overwritten before. Subscripts that depend on data cover their whole axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in, own_accesses
from offloom.analysis.aliasing import with_sources, written_in
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.context import in_order
from offloom.analysis.facts import Facts
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Block,
    Body,
    Call,
    Extent,
    If,
    Loop,
    Repeat,
    Section,
    Side,
    Stmt,
    Store,
    Use,
    Variable,
)
from offloom.ir.traverse import assigned_in, bodies, defined_in, early_exit

Mode: TypeAlias = Literal["read", "update", "overwrite"]
Range: TypeAlias = tuple[Polynomial | None, Polynomial | None]
"""The first and the last index. None is as far as the axis goes."""

_NEAR = 16
"""Reads are joined across gaps of up to this many indices."""
_MOST_BOXES = 8
"""Of one array and mode. More than that become the whole array."""


class Box(NamedTuple):
    array: ArrayVar
    mode: Mode
    ranges: tuple[Range, ...]
    tight: bool = True
    """On each axis, it holds no index that nothing uses, as far as could be seen."""

    def unsure(self) -> Box:
        return self._replace(mode="update") if self.mode == "overwrite" else self


def whole(array: ArrayVar, mode: Mode) -> Box:
    return Box(array, mode, ((None, None),) * array.type.ndim, tight=False)


class Footprints:
    """`facts` must hold before the code."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.symbols = facts, facts.symbols
        self._changing: set[Variable] = set()

    def of(self, body: Body) -> list[Box]:
        inner, assigned = defined_in(body), assigned_in(body)
        self._changing = assigned
        found: list[Box] = []
        for box in self._body(body):
            if box.array in inner or box.array in assigned:
                outer = sorted(with_sources([box.array], body) - inner, key=lambda a: a.serial)
                found += (whole(array, box.unsure().mode) for array in outer)
            else:
                found.append(box)
        boxes: list[Box] = []
        self._add_all(boxes, found)
        return boxes

    def roughly(self, body: Body) -> list[Box]:
        """The whole arrays."""
        inner, written = defined_in(body), with_sources(written_in(body), body)
        used = with_sources((access.array for access in accesses_in(body)), body)
        arrays = sorted(used, key=lambda array: array.serial)
        return [whole(a, "update" if a in written else "read") for a in arrays if a not in inner]

    def uses(self, boxes: Iterable[Box], side: Side, beside: Stmt) -> list[Use]:
        """Overwrites come last, since another name for their memory may be read.

        Thin sections come after thick ones, which may have brought them along.
        """
        uses = [self._use(box, side, beside) for box in boxes]
        return sorted(
            uses, key=lambda u: (u.mode == "overwrite", sum(a == b for a, b in u.section))
        )

    def _use(self, box: Box, side: Side, beside: Stmt) -> Use:
        bounds, section, mode = Bounds(self.facts, ()), [], box.mode
        for axis, ends in enumerate(box.ranges):
            first, last = map(bounds.expression, ends)
            if (first is None or last is None) and mode == "overwrite":
                mode = "update"
            section.append(
                (first or make.ZERO, last or make.sub(Extent(box.array, axis), make.ONE))
            )
        return Use(box.array, tuple(section), side, mode, beside.span)

    # --- Statements ---

    def _body(self, body: Body) -> list[Box]:
        boxes: list[Box] = []
        is_reached = True
        for stmt in in_order(body, self.facts):
            own = self._statement(stmt)
            self._add_all(boxes, own if is_reached else map(Box.unsure, own))
            is_reached = is_reached and not early_exit((stmt,))
        bounds = Bounds(self.facts, {v for stmt in body for v in defined_in([stmt])})
        return [self._outside(box, bounds) for box in boxes]

    def _statement(self, stmt: Stmt) -> list[Box]:
        boxes = list(self._own(stmt))
        if isinstance(stmt, Loop):
            return boxes + self._loop(stmt)
        if isinstance(stmt, If):
            arms = []
            for holds, arm in zip(
                (stmt.condition, make.negate(stmt.condition)), bodies(stmt), strict=True
            ):
                with self.facts.scope():
                    self.facts.learn(holds)
                    arms.append(self._body(arm))
            for mine, theirs in (arms, arms[::-1]):
                boxes += (
                    box if self._is_overwritten(box, theirs) else box.unsure() for box in mine
                )
        elif isinstance(stmt, Repeat | Block):
            with self.facts.scope():
                self.facts.forget()
                boxes += self._body(stmt.body)
        return boxes

    def _own(self, stmt: Stmt) -> Iterator[Box]:
        if isinstance(stmt, Use):
            yield self._box(stmt.array, stmt.mode, stmt.section)
        elif isinstance(stmt, Call):
            yield from (whole(v, "read") for v in stmt.values if isinstance(v, ArrayVar))
            yield from (whole(array, "update") for array in stmt.writes)
        written: Mode = "overwrite" if isinstance(stmt, Store) else "update"
        for access in own_accesses(stmt):
            points = tuple((index, index) for index in access.indices)
            yield self._box(access.array, written if access.writes else "read", points)

    def _box(self, array: ArrayVar, mode: Mode, section: Section) -> Box:
        polynomial = self.symbols.polynomial
        box = Box(array, mode, tuple((polynomial(a), polynomial(b)) for a, b in section))
        if array in self._changing:
            return whole(array, box.unsure().mode)
        return self._outside(box, Bounds(self.facts, self._changing))

    def _outside(self, box: Box, bounds: Bounds) -> Box:
        ranges = tuple((bounds.of(a, LOWER), bounds.of(b, UPPER)) for a, b in box.ranges)
        return box if ranges == box.ranges else box.unsure()._replace(ranges=ranges, tight=False)

    def _loop(self, loop: Loop) -> list[Box]:
        facts, result = self.facts, []
        runs = facts.proves(make.less(loop.start, loop.stop))
        ends = [self.symbols.polynomial(end) for end in (loop.start, loop.stop)]
        is_steady = all(map(Bounds(facts, self._changing).is_outer, ends))
        is_whole = is_steady and not early_exit(loop.body)
        with facts.scope():
            facts.forget()
            facts.count(loop.index, loop.start, loop.stop)
            bounds = Bounds(facts, {loop.index, *self._changing}, [loop])
            boxes = self._body(loop.body)
            for box in boxes:
                if box.mode == "read" and (later := self._after_first(box, boxes, loop)):
                    box = later
                spread = [r for r in box.ranges if not all(bounds.is_outer(e or {}) for e in r)]
                result.append((box, spread, self._outside(box, bounds).ranges))
        swept = []
        for box, spread, ranges in result:
            # Outside the loop, since what is known inside takes for granted that it runs.
            slacks = [self._slack(axis, loop) for axis in spread]
            gapless = [s is not None and facts.proves_nonnegative(s) for s in slacks]
            exact = all(gapless) and len(spread) <= 1 and is_whole and (runs or slacks == [{}])
            nested = (any(bounds.is_outer(end or {}) for end in axis) for axis in spread)
            tight = box.tight and is_steady and all(map(max, gapless, nested))
            box = box._replace(ranges=ranges, tight=tight)
            swept.append(box if exact else box.unsure())
        return swept

    def _slack(self, axis: Range, loop: Loop) -> Polynomial | None:
        """By how much the ranges of successive iterations overlap, if they move as one."""
        if axis[0] is None or axis[1] is None:
            return None
        bounds, rank = Bounds(self.facts, {loop.index}), self.symbols.rank(loop.index)
        (step, first), (other, last) = (poly.split(end, rank) for end in (axis[0], axis[1]))
        if step != other or not all(map(bounds.is_outer, (step, first, last))):
            return None
        sign = bounds.sign(step)
        return poly.minus(last, poly.plus(first, step, sign), 1) if sign else None

    def _after_first(self, read: Box, boxes: list[Box], loop: Loop) -> Box | None:
        """What the first iteration reads, if each other reads what the one before overwrote."""
        rank, bounds = self.symbols.rank(loop.index), Bounds(self.facts, {loop.index})
        ends = [end for axis in read.ranges for end in axis]
        if any(end is None or not bounds.is_outer(poly.replaced(end, rank, {})) for end in ends):
            return None

        def at(value: Polynomial) -> Box:
            moved = (tuple(poly.replaced(e or {}, rank, value) for e in r) for r in read.ranges)
            return read._replace(ranges=tuple((first, last) for first, last in moved))

        following = at(poly.minus(poly.unknown(rank), {}, 1))
        if following == read or early_exit(loop.body) or not self._is_overwritten(following, boxes):
            return None
        start = self.symbols.polynomial(loop.start)
        return at(start) if Bounds(self.facts, self._changing).is_outer(start) else None

    # --- Sets of boxes ---

    def _add_all(self, boxes: list[Box], more: Iterable[Box]) -> None:
        """`more` are those of one later statement, within which reads may come before writes."""
        for box in sorted(more, key=lambda box: box.mode != "read"):
            # Never the other way round: what is known by now need not hold for an earlier box.
            if self._is_overwritten(box, boxes) or any(
                other[:2] == box[:2] and self._holds(other, box) for other in boxes
            ):
                continue
            for other in [other for other in boxes if other.array is box.array][::-1]:
                if (joined := self._joined(other, box)) is not None:
                    boxes.remove(other)
                    box = joined
            alike = [other for other in boxes if other[:2] == box[:2]]
            if len(alike) >= _MOST_BOXES:
                boxes[:] = [other for other in boxes if other[:2] != box[:2]]
                box = whole(box.array, box.unsure().mode)
            boxes.append(box)

    def _is_overwritten(self, box: Box, boxes: list[Box]) -> bool:
        return any(
            other.array is box.array and other.mode == "overwrite" and self._holds(other, box)
            for other in boxes
        )

    def overwrites_all(self, use: Use) -> bool:
        ranges = tuple(
            (self.symbols.polynomial(a), self.symbols.polynomial(b)) for a, b in use.section
        )
        box = Box(use.array, use.mode, ranges)
        return self._is_overwritten(whole(use.array, "read"), [box])

    def _holds(self, outer: Box, inner: Box) -> bool:
        for axis, (mine, theirs) in enumerate(zip(outer.ranges, inner.ranges, strict=True)):
            limits = (
                poly.constant(0),
                self.symbols.polynomial(make.sub(Extent(outer.array, axis), make.ONE)),
            )
            for end, own, other, limit in zip((LOWER, UPPER), mine, theirs, limits, strict=True):
                gaps = (poly.minus(own or {}, far) for far in (other, limit) if far is not None)
                proofs = (self.facts.proves_nonnegative(poly.scaled(gap, end)) for gap in gaps)
                if own is not None and not any(proofs):
                    return False
        return True

    def _joined(self, first: Box, second: Box) -> Box | None:
        if first.mode != second.mode:
            return None
        if first.mode == "overwrite":
            return self._adjoining(first, second) or self._adjoining(second, first)
        if all(_is_near(a, b) for a, b in zip(first.ranges, second.ranges, strict=True)):
            pairs = zip(first.ranges, second.ranges, strict=True)
            ranges = tuple((_outer(a[0], b[0], LOWER), _outer(a[1], b[1], UPPER)) for a, b in pairs)
            return first._replace(ranges=ranges, tight=first.tight and second.tight)
        return None

    def _adjoining(self, first: Box, second: Box) -> Box | None:
        """Their union, if on one axis the second starts just where the first ends."""
        axes = [n for n, ends in enumerate(first.ranges) if ends != second.ranges[n]]
        if len(axes) != 1:
            return None
        (a, b), (c, d) = first.ranges[axes[0]], second.ranges[axes[0]]
        if a is None or b is None or c is None or d is None or poly.minus(b, c, 1):
            return None
        if not all(
            self.facts.proves_nonnegative(poly.minus(*ends, 1)) for ends in ((b, a), (d, c))
        ):
            return None
        return first._replace(
            ranges=(*first.ranges[: axes[0]], (a, d), *first.ranges[axes[0] + 1 :])
        )


def _gap(first: Polynomial | None, second: Polynomial | None) -> int | None:
    if first is None or second is None:
        return 0 if first is second else None
    return poly.value_of(poly.minus(first, second))


def _is_near(first: Range, second: Range) -> bool:
    gaps = map(_gap, first, second)
    return all(gap is not None and abs(gap) <= _NEAR for gap in gaps)


def _outer(first: Polynomial | None, second: Polynomial | None, end: int) -> Polynomial | None:
    return first if (_gap(first, second) or 0) * end >= 0 else second
