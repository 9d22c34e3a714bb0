"""Sections of storage with symbolic ends, and what can be proved about them.

A section has a range for each level of rows, and last a range of bytes. Ranges are half open, and
an end of None is as far as the storage goes. Where nothing is proved, sets come out too large.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from offloom.analysis import polynomial as poly
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Loop, Op, Var
from offloom.ir.traverse import variables
from offloom.mapping.numbers import Numbers
from offloom.mapping.storage import Storage, is_set
from offloom.mapping.trace import Cycle
from offloom.support.span import NOWHERE

Bound: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
"""A polynomial that can be hashed."""
Range: TypeAlias = tuple[Bound | None, Bound | None]
Section: TypeAlias = tuple[Range, ...]

ALL: Range = (None, None)
_DEEPEST_CASES = 4
_USUAL_SIZE = 1000
_USUAL_TRIPS = 100
_USUAL_BYTES = 8 * _USUAL_SIZE**2


def bound(value: Polynomial) -> Bound:
    return tuple(sorted(value.items()))


def whole(storage: Storage) -> Section:
    return (ALL,) * (1 + max((len(one.indices) for one in storage.concrete), default=0))


class Sections:
    def __init__(self, numbers: Numbers, cycles: Iterable[Cycle]) -> None:
        self.numbers, self.facts = numbers, numbers.facts
        self.cycles = {cycle.index: cycle for cycle in cycles}
        self._orders: dict[Hashable, bool] = {}
        self._widened: dict[Hashable, Section] = {}
        self._normal: dict[Hashable, Section] = {}

    def forget(self) -> None:
        """What depends on extents."""
        self._normal.clear()

    def of(self, value: Expr) -> Bound:
        return bound(self.numbers.polynomial(value))

    def expression(self, end: Bound) -> Expr:
        return self.numbers.expression(dict(end))

    def at_most(self, first: Bound, second: Bound) -> bool:
        if first == second:
            return True
        if (key := (first, second, self.numbers.assumed)) not in self._orders:
            self._orders[key] = self.proves_order(first, second)
        return self._orders[key]

    def proves_order(self, first: Bound, second: Bound) -> bool:
        """With the facts that are assumed just now."""
        gap = poly.minus(dict(second), dict(first))
        return self._is_natural(gap, _DEEPEST_CASES)

    def _is_natural(self, value: Polynomial, depth: int) -> bool:
        plain = self.numbers.without_names(value)
        if any(map(self.facts.proves_nonnegative, (plain, value) if plain != value else (plain,))):
            return True
        # Where both operands of a minimum or a maximum must do, that is split first.
        splits = []
        for rank in sorted(poly.unknowns(plain)) if depth else ():
            symbol, factor = (
                self.facts.symbols.table[rank],
                poly.value_of(poly.split(plain, rank)[0]),
            )
            if factor and isinstance(symbol.expr, Op) and symbol.expr.name in ("min", "max"):
                splits.append(((symbol.expr.name == "min") != (factor > 0), rank, symbol.operands))
        if not splits:
            return False
        is_one_enough, rank, sides = min(splits, key=lambda split: split[:2])
        cases = (self._is_natural(poly.replaced(plain, rank, side), depth - 1) for side in sides)
        return any(cases) if is_one_enough else all(cases)

    def _is_below(self, first: Bound | None, second: Bound | None) -> bool:
        """Of an upper end and a lower one."""
        return first is not None and second is not None and self.at_most(first, second)

    # --- Storage ---

    def limits(self, storage: Storage, axes: int) -> Section:
        """The ends that None stands for, where they are known."""
        rows = max((one.indices for one in storage.concrete), key=len, default=())[: axes - 1]
        counts = [self.cycles[index].trips if index in self.cycles else None for index in rows]
        counts += [None] * (axes - 1 - len(rows))
        extent = storage.extent
        is_inside = extent is None and any(one.kind == "outside" for one in storage.concrete)
        ranges = [((), None if count is None else self.of(count)) for count in counts]
        return (*ranges, (None if is_inside else (), None if extent is None else self.of(extent)))

    def normal(self, section: Section, storage: Storage, slack: int = 0) -> Section:
        """With None for the ends that reach the storage's own, but for `slack` bytes."""
        if (key := (section, storage, slack, self.numbers.assumed)) not in self._normal:
            self._normal[key] = self._opened(section, storage, slack)
        return self._normal[key]

    def _opened(self, section: Section, storage: Storage, slack: int) -> Section:
        ranges: list[Range] = []
        for (low, high), (least, most) in zip(
            section, self.limits(storage, len(section)), strict=True
        ):
            low, high = (None if end is None else self._simple(end, most) for end in (low, high))
            spare = slack if len(ranges) == len(section) - 1 else 0
            if low is not None and least is not None and self.at_most(low, least):
                low = None
            if high is not None and most is not None and self._reaches(high, most, spare):
                high = None
            ranges.append((low, high))
        return tuple(ranges)

    def _reaches(self, end: Bound, limit: Bound, slack: int) -> bool:
        if self.at_most(limit, bound(poly.minus(dict(end), {}, slack))):
            return True
        if self.numbers.value(self.expression(end)) is not None:
            return False
        symbols = (self.numbers.symbol(rank) for rank in poly.unknowns(dict(limit)))
        is_selected = any(
            (isinstance(s, Op) and s.name == "select") or s in self.numbers.applied for s in symbols
        )
        return is_selected and self.numbers.agree(self.expression(limit), self.expression(end))

    def _simple(self, end: Bound, limit: Bound | None) -> Bound:
        """Without the clamps that make no difference to which bytes lie in a range."""
        value = dict(end)
        for rank in poly.unknowns(value):
            symbol = self.facts.symbols.table[rank]
            if not isinstance(symbol.expr, Op) or symbol.expr.name not in ("min", "max"):
                continue
            first, second = symbol.operands[-2:] or ({}, {})
            for kept, other in ((first, second), (second, first)):
                with_kept, with_other = (poly.replaced(value, rank, side) for side in (kept, other))
                is_least = symbol.expr.name == "min"
                if self.at_most(*map(bound, (kept, other) if is_least else (other, kept))) or (
                    is_least and limit is not None and self.at_most(limit, bound(with_other))
                ):
                    return self._simple(bound(with_kept), limit)
        return end

    def unguarded(self, length: Expr, storage: Storage) -> Expr:
        """A length that is 0 in place of less, or for a null pointer, selects the same bytes."""
        value = self.numbers.polynomial(length)
        for rank in poly.unknowns(value):
            match self.numbers.symbol(rank):
                case Op("max", (Const(0), kept)) | Op("max", (kept, Const(0))):
                    pass
                case Op("select", (test, kept, Const(0))):
                    if not self._is_positive(test, kept) and test != is_set(self.numbers, storage):
                        continue
                case _:
                    continue
            if len(value) == 1:
                rest = poly.replaced(value, rank, self.numbers.polynomial(kept))
                return self.unguarded(self.numbers.expression(rest), storage)
        return length

    def _is_positive(self, test: Expr, value: Expr) -> bool:
        """Whether the test holds at least whenever the value is above 0."""
        is_order = isinstance(test, Op) and test.name in ("lt", "le")
        if (
            isinstance(test, Op)
            and is_order
            and self.numbers.same(make.sub(*test.args[::-1]), value)
        ):
            return True
        with self.facts.scope():
            self.facts.learn(make.negate(test))
            return self.facts.proves(make.at_most(value, make.ZERO))

    def closed(self, section: Section, storage: Storage) -> Section:
        """With the storage's own ends for None, where they are known."""
        limits = self.limits(storage, len(section))
        return tuple(
            (least if low is None else low, most if high is None else high)
            for (low, high), (least, most) in zip(section, limits, strict=True)
        )

    # --- Sets ---

    def is_empty(self, section: Section) -> bool:
        return any(self._is_below(high, low) for low, high in section)

    def are_apart(self, first: Section, second: Section) -> bool:
        pairs = zip(first, second, strict=False) if len(first) == len(second) else ()
        return any(self._is_below(a[1], b[0]) or self._is_below(b[1], a[0]) for a, b in pairs)

    def _further(self, first: Bound | None, second: Bound | None, end: int) -> bool:
        """Whether the first lies at least as far out as the second."""
        if first is None or second is None:
            return first is None
        return self.at_most(first, second) if end == LOWER else self.at_most(second, first)

    def contains(self, outer: Section, inner: Section) -> bool:
        if len(outer) != len(inner):
            return all(axis == ALL for axis in outer)
        return all(
            self._further(a[0], b[0], LOWER) and self._further(a[1], b[1], UPPER)
            for a, b in zip(outer, inner, strict=True)
        )

    def surely_meet(self, first: Section, second: Section) -> bool:
        """For all but the smallest values of the sizes."""
        common = self.meet(first, second)
        is_exact = self.contains(first, common) and self.contains(second, common)
        return is_exact and all(
            low is None or high is None or self.usual(dict(high)) > self.usual(dict(low))
            for low, high in common
        )

    def meet(self, first: Section, second: Section) -> Section:
        """Where it is not known which end is nearer, the first's is taken."""
        if len(first) != len(second):
            return first
        return tuple(
            (
                b[0] if b[0] != a[0] and self._further(a[0], b[0], LOWER) else a[0],
                b[1] if b[1] != a[1] and self._further(a[1], b[1], UPPER) else a[1],
            )
            for a, b in zip(first, second, strict=True)
        )

    def nearer(self, first: Bound | None, second: Bound, end: int) -> Bound:
        if first is None or self._further(first, second, end):
            return second
        return self._extreme("max" if end == LOWER else "min", first, second)

    def _extreme(self, name: str, first: Bound, second: Bound) -> Bound:
        """With the common factor outside, so that it stays a whole number of elements."""
        unit = math.gcd(*(factor for _, factor in (*first, *second))) or 1
        sides = sorted(tuple((m, c // unit) for m, c in side) for side in (first, second))
        return self.of(make.mul(make.op(name, *map(self.expression, sides)), make.const(unit)))

    def hull(self, first: Section, second: Section, is_bounded: bool = False) -> Section:
        """If the storage is bounded, its own end serves where neither is known to be further."""

        def outer(a: Bound | None, b: Bound | None, end: int) -> Bound | None:
            if self._further(a, b, end) or self._further(b, a, end):
                return a if self._further(a, b, end) else b
            assert a is not None and b is not None
            return None if is_bounded else self._extreme("min" if end == LOWER else "max", a, b)

        return tuple(
            (outer(a[0], b[0], LOWER), outer(a[1], b[1], UPPER))
            for a, b in zip(first, second, strict=True)
        )

    def join(self, first: Section, second: Section) -> Section | None:
        """Their union, if it is a section."""
        if self.contains(first, second) or self.contains(second, first):
            return first if self.contains(first, second) else second
        axes = [n for n, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]]
        if len(axes) != 1 or len(first) != len(second):
            return None
        a, b = first[axes[0]], second[axes[0]]
        touch = all(
            low is None or high is None or self.at_most(low, high)
            for low, high in ((a[0], b[1]), (b[0], a[1]))
        )
        union = self.hull(first, second, is_bounded=True) if touch else None
        is_exact = union and all(
            end in ends for end, *ends in zip(union[axes[0]], a, b, strict=True)
        )
        return union if is_exact else None

    def minus(self, section: Section, hole: Section) -> tuple[list[Section], bool]:
        """And whether that is exact."""
        if self.contains(hole, section):
            return [], True
        if self.are_apart(section, hole) or len(section) != len(hole):
            return [section], len(section) == len(hole)
        parts, rest, is_exact = [], list(section), True
        for axis, ((low, high), (start, stop)) in enumerate(zip(section, hole, strict=True)):
            if not self._further(start, low, LOWER):
                parts.append((*rest[:axis], (low, start), *rest[axis + 1 :]))
                is_exact &= self._further(low, start, LOWER)
            if not self._further(stop, high, UPPER):
                parts.append((*rest[:axis], (stop, high), *rest[axis + 1 :]))
                is_exact &= self._further(high, stop, UPPER)
            rest[axis] = self.meet(((low, high),), ((start, stop),))[0]
        return [part for part in parts if not self.is_empty(part)], is_exact

    # --- Loops ---

    def is_steady(self, section: Section, cycle: Cycle) -> bool:
        ends = (end for axis in section for end in axis if end)
        symbols = (self.numbers.symbol(rank) for end in ends for rank in poly.unknowns(dict(end)))
        return not any(cycle.start <= self.numbers.born(s) <= cycle.stop for s in symbols)

    def widened(self, section: Section, cycles: Sequence[Cycle]) -> Section:
        """Over all iterations of the loops, which come innermost first."""
        for cycle in cycles:
            if (key := (section, cycle, self.numbers.assumed)) not in self._widened:
                is_steady = self.is_steady(section, cycle)
                self._widened[key] = section if is_steady else self._swept(section, cycle)
            section = self._widened[key]
        return section

    def _swept(self, section: Section, cycle: Cycle) -> Section:
        ends = [self.expression(end) for axis in section for end in axis if end]
        inner = {
            v
            for v in variables(*ends)
            if isinstance(v, Var) and cycle.start <= self.numbers.born(v) <= cycle.stop
        }
        loops = (
            [] if cycle.trips is None else [Loop(cycle.index, make.ZERO, cycle.trips, (), NOWHERE)]
        )
        bounds = Bounds(self.facts, inner, loops)

        def extreme(value: Bound | None, end: int) -> Bound | None:
            found = None if value is None else bounds.of(dict(value), end)
            return None if found is None else bound(found)

        return tuple((extreme(low, LOWER), extreme(high, UPPER)) for low, high in section)

    # --- Sizes ---

    def size(self, section: Section, storage: Storage) -> int | None:
        """In bytes, if it is constant."""
        ranges = self.closed(section, storage)
        if any(low is None or high is None for low, high in ranges):
            return None
        gaps = (poly.minus(dict(high or ()), dict(low or ())) for low, high in ranges)
        lengths = [poly.value_of(self.numbers.without_names(gap)) for gap in gaps]
        return None if None in lengths else math.prod(max(length or 0, 0) for length in lengths)

    def usual_size(self, section: Section, storage: Storage) -> float:
        """With a guess for each number that only a run knows."""
        total = 1.0
        limits = self.limits(storage, len(section))
        for axis, (low, high) in enumerate(self.closed(section, storage)):
            far = _USUAL_BYTES if axis == len(section) - 1 else _USUAL_SIZE
            ends = [end for end in (high, limits[axis][1]) if end is not None]
            lengths = (self.usual(poly.minus(dict(end), dict(low or ()))) for end in ends)
            total *= max(min(lengths, default=far), 1)
        return total

    def usual_trips(self, cycle: Cycle) -> float:
        known = None if cycle.trips is None else self.numbers.value(cycle.trips)
        return _USUAL_TRIPS if known is None else max(known, 1)

    def usual(self, value: Polynomial) -> float:
        return sum(
            c * math.prod(map(self._usual_symbol, monomial)) for monomial, c in value.items()
        )

    def _usual_symbol(self, rank: int) -> float:
        symbol = self.facts.symbols.table[rank]
        guess = float(_USUAL_SIZE)
        if isinstance(symbol.expr, Var) and symbol.expr in self.cycles:
            guess = self.usual_trips(self.cycles[symbol.expr]) // 2
        elif isinstance(symbol.expr, Op) and len(symbol.operands) >= 2:
            first, second = map(self.usual, symbol.operands[-2:])
            ways = {
                "floordiv": first // (second or 1),
                "mod": second // 2,
                "min": min(first, second),
            }
            guess = ways.get(symbol.expr.name, max(first, second))
        return min(max(guess, symbol.range[0]), symbol.range[1])
