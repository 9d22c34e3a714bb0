"""Of arrays that are split by rows: the row that a piece of code belongs to, and those it uses.

Distances are bounded in terms of the function's parameters, so that all halos are known on entry.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, enter
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.facts import Facts
from offloom.analysis.polynomial import Polynomial
from offloom.analysis.symbols import Symbol
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Body, Expr, Load, Loop, Op, Var, Variable
from offloom.ir.traverse import assigned_in, defined_in
from offloom.sharing.outline import ENDLESS
from offloom.support.span import Span

NEAR = 64
"""Rows."""
_MARGINS = (0, 1, 2, 4, 8)
_PIECEWISE = ("min", "max", "select")


class Undistributable(Exception):
    def __init__(self, span: Span, reason: str, arrays: Sequence[ArrayVar]) -> None:
        super().__init__(reason)
        self.span, self.reason, self.arrays = span, reason, arrays


class Distance(NamedTuple):
    """As `sharing.outline.Touch` has it."""

    array: ArrayVar
    ratio: Fraction
    low: Expr
    high: Expr
    writes: bool
    wraps: bool
    aligned: bool
    """It is the very row that the code belongs to, of an array with as many rows."""


@dataclass
class Home:
    """The row that a piece of code, or an iteration, belongs to."""

    array: ArrayVar | None
    rows: Expr
    row: Expr
    span: tuple[Expr, Expr] | None
    """All that `row` can be, if other ranks than its owner can run the code too."""
    distances: list[Distance] = field(default_factory=list)
    wrapped: dict[Load, Load] = field(default_factory=dict)
    """Elements, as they are found in a halo beyond an end of their array."""


@dataclass(frozen=True)
class _AllBut:
    variables: frozenset[Variable]

    def __contains__(self, variable: object) -> bool:
        return variable not in self.variables


class Owners:
    """`rows_of` gives None for an array that is not split. `facts` must hold before the code."""

    def __init__(
        self,
        facts: Facts,
        rows_of: Callable[[ArrayVar], Expr | None],
        parameters: Collection[Variable],
    ) -> None:
        self.facts, self.symbols, self.rows_of = facts, facts.symbols, rows_of
        self.local = _AllBut(frozenset(parameters))
        self.around: list[Loop] = []
        """The loops that the code is in."""

    def accesses(self, body: Body) -> list[Access]:
        return [access for access in accesses_in(body) if self.rows_of(access.array)]

    def _rows(self, array: ArrayVar) -> Polynomial:
        return self.symbols.polynomial(self.rows_of(array) or ZERO)

    def _row(self, access: Access) -> Polynomial:
        return self.symbols.polynomial(access.indices[0])

    def moves_with(self, value: Expr, index: Var) -> bool:
        return any(index in s.variables for s in self._parts(self.symbols.polynomial(value)))

    def _parts(self, value: Polynomial) -> Iterator[Symbol]:
        return (self.symbols.table[rank] for rank in poly.unknowns(value))

    def on_entry(
        self, value: Polynomial | None, end: int, path: Sequence[object] = ()
    ) -> Expr | None:
        """A bound that needs only the parameters."""
        loops = [step for step in (*self.around, *path) if isinstance(step, Loop)]
        bounds = Bounds(self.facts, self.local, loops)
        found = bounds.of(value, end)
        return None if found is None else self.symbols.expression(found)

    def exactly_on_entry(self, value: Expr) -> Expr | None:
        own = self.symbols.polynomial(value)
        return (
            self.symbols.expression(own) if Bounds(self.facts, self.local).is_outer(own) else None
        )

    # --- Loops over rows ---

    def of_sweep(self, loop: Loop) -> tuple[Home, int, Expr] | None:
        """With the step and the start of the rows. None if no subscript is linear in the index."""
        accesses, rank = self.accesses(loop.body), self.symbols.rank(loop.index)
        inner = Bounds(self.facts, defined_in([loop]) | assigned_in(loop.body))
        for lead in sorted(accesses, key=lambda access: not access.writes):
            rows = self._rows(lead.array)
            row = self._unwrapped(self._row(lead), rows)
            factor, rest = poly.split(row, rank)
            loops = [step for step in lead.path if isinstance(step, Loop)]
            start = Bounds(self.facts, inner.inner, loops).of(rest, LOWER)
            if (step := poly.value_of(factor) or 0) > 0 and start is not None:
                break
        else:
            return None
        row = poly.plus(start, poly.unknown(rank), step)
        first, last = (self.on_entry(row, end, [loop]) for end in (LOWER, UPPER))
        span = first or const(-ENDLESS), make.add(last, ONE) if last else const(ENDLESS)
        home = Home(lead.array, self.symbols.expression(rows), self.symbols.expression(row), span)
        for access in accesses:
            own = self._step(
                self._unwrapped(self._row(access), self._rows(access.array)), loop.index
            )
            if own <= 0:
                how = "runs against the loop" if own else "does not follow the loop"
                raise self._refusal(access, f"its row {how}", accesses)
            self._measure(
                home, row, own / step, access._replace(path=(loop, *access.path)), accesses
            )
        if not (first and last) and any(distance.wraps for distance in home.distances):
            raise self._refusal(lead, "the loop's bounds are not known on entry", accesses)
        return home, step, self.symbols.expression(start)

    def _step(self, value: Polynomial, index: Var) -> Fraction:
        """By how much it grows with the index, apart from clamps and rounding."""
        total = Fraction(0)
        for monomial, factor in value.items():
            symbol = self.symbols.table[monomial[0]] if len(monomial) == 1 else None
            if symbol is None or index not in symbol.variables:
                continue
            name = symbol.expr.name if isinstance(symbol.expr, Op) else ""
            steps = [self._step(operand, index) for operand in symbol.operands[-2:]]
            if symbol.expr is index:
                total += factor
            elif name in _PIECEWISE and steps:
                total += factor * max(steps)
            elif name == "floordiv" and steps and (divisor := poly.value_of(symbol.operands[1])):
                total += factor * steps[0] / divisor
        return total

    # --- Code that belongs to one row ---

    def of_one_row(self, body: Body) -> Home:
        accesses = self.accesses(body)
        lead = min(accesses, key=lambda access: not access.writes)
        loops = [step for step in lead.path if isinstance(step, Loop)]
        bounds = Bounds(self.facts, defined_in(body) | assigned_in(body), loops)
        rows, raw = self._rows(lead.array), self._row(lead)
        base = bounds.of(self._unwrapped(raw, rows), LOWER)
        if base is None:
            raise self._refusal(lead, "its row cannot be told beforehand", accesses)
        count, start = map(self.symbols.expression, (rows, base))
        plain = self.symbols.expression(raw) if bounds.is_outer(raw) else start
        if fixed := self.exactly_on_entry(plain):
            home = Home(lead.array, count, fixed, (fixed, make.add(fixed, ONE)))
        elif self.facts.proves(make.within(plain, ZERO, count)):
            home = Home(lead.array, count, plain, None)
        else:
            home = Home(lead.array, count, make.op("mod", start, count), None)
        for access in accesses:
            self._measure(home, base, Fraction(1), access, accesses)
            found = home.distances[-1]
            is_near = None not in map(make.integer_of, (found.low, found.high))
            if access.writes and not (found.aligned or (home.span and is_near)):
                raise self._refusal(access, "it writes rows that may be far apart", accesses)
        return home

    # --- Distances ---

    def _measure(
        self, home: Home, base: Polynomial, ratio: Fraction, access: Access, all_: list[Access]
    ) -> None:
        """`base` is the home's row, give or take multiples of the number of rows."""
        with self.facts.scope():
            enter(self.facts, access.path)
            rows, row = self._rows(access.array), self.symbols.polynomial(home.row)
            has_same_rows = rows == self.symbols.polynomial(home.rows)
            raw = self._row(access)
            gap = poly.plus(poly.scaled(raw, ratio.denominator), row, -ratio.numerator)
            ends, wraps = self._ends(gap, access, rows), False
            if ratio == 1 and not (ends and self._is_near(ends)):
                gap = poly.minus(self._unwrapped(raw, rows), base if has_same_rows else row)
                if found := self._nearest(gap, access, rows):
                    gap, ends = found
                    wraps = not (has_same_rows and not gap and home.span is None)
        if ends is None:
            raise self._refusal(access, "its row may be anywhere in the array", all_)
        if wraps:
            self._wrap(home, poly.plus(row, gap), ends, access, all_)
        aligned = has_same_rows and ratio == 1 and ends == (ZERO, ZERO) and not wraps
        home.distances.append(Distance(access.array, ratio, *ends, access.writes, wraps, aligned))

    def _wrap(
        self, home: Home, row: Polynomial, ends: Sequence[Expr], access: Access, all_: list[Access]
    ) -> None:
        """The halo is a copy, so no row may be written under one name and read under another."""
        rows = self.symbols.expression(self._rows(access.array))
        apart = make.less(make.op("neg", rows), ends[0]), make.less(ends[1], rows)
        is_written = any(a.writes and self._rows(a.array) == self._rows(access.array) for a in all_)
        if access.writes or (is_written and not self.facts.expects(make.all_of(*apart))):
            raise self._refusal(access, "its row wraps around the end of the array", all_)
        place = (self.symbols.expression(row), *access.indices[1:])
        home.wrapped[Load(access.array, access.indices)] = Load(access.array, place)

    def _is_near(self, ends: Sequence[Expr]) -> bool:
        sizes = [self.facts.sample(self.symbols.polynomial(end)) for end in ends]
        is_constant = None not in map(make.integer_of, ends)
        return is_constant or all(size == 0 for size in sizes)

    def _nearest(
        self, gap: Polynomial, access: Access, rows: Polynomial
    ) -> tuple[Polynomial, tuple[Expr, Expr]] | None:
        """The short way round, if that differs from the subscript as it is written."""
        is_wrapped = self._unwrapped(self._row(access), rows) != self._row(access)
        options = []
        for turns in (0, 1, -1):
            own = poly.plus(gap, rows, turns)
            if ends := self._ends(own, access, rows):
                parts = [self.symbols.polynomial(end) for end in ends]
                size = max(abs(self.facts.sample(part) or 0) for part in parts)
                has_rows = any(poly.unknowns(part) & poly.unknowns(rows) for part in parts)
                options.append((has_rows, size, abs(turns), own, ends))
        if not options:
            return None
        _, size, turns, own, ends = min(options, key=lambda option: option[:3])
        is_plain = not (turns or is_wrapped) and self._ends(gap, access, rows) == ends
        return None if (size > NEAR and not is_wrapped) or (is_plain and size) else (own, ends)

    def _ends(self, gap: Polynomial, access: Access, rows: Polynomial) -> tuple[Expr, Expr] | None:
        counters = {s.index for s in (*self.around, *access.path) if isinstance(s, Loop)}
        parameters = Bounds(self.facts, self.local)
        unknown = [r for r in poly.unknowns(gap) if parameters.is_inner(r)]
        if all(self.symbols.table[rank].expr in counters for rank in unknown):
            low, high = (self.on_entry(gap, end, access.path) for end in (LOWER, UPPER))
        else:
            low, high = (self._by_trial(gap, end, access) for end in (LOWER, UPPER))
        if low is None or high is None:
            return None
        width = poly.minus(self.symbols.polynomial(high), self.symbols.polynomial(low))
        if poly.value_of(width) is None:
            size, most = self.facts.sample(width), self.facts.sample(rows) or 0
            if (
                poly.unknowns(width) & poly.unknowns(rows)
                or size is None
                or size > max(most // 2, 16)
            ):
                return None
        return low, high

    def _by_trial(self, gap: Polynomial, end: int, access: Access) -> Expr | None:
        """For clamps, reflections and quotients, which stay near what they are made of."""
        outwards = "max" if end == UPPER else "min"
        guess = self.on_entry(self._unclamped(gap), end, access.path)
        bases = [ZERO] if guess is None else [ZERO, make.op(outwards, guess, ZERO)]
        for bound in (make.add(base, const(end * m)) for base in bases for m in _MARGINS):
            claim = poly.scaled(poly.minus(self.symbols.polynomial(bound), gap), end)
            if self.facts.proves_nonnegative(claim):
                return bound
        return None

    def _unclamped(self, value: Polynomial) -> Polynomial:
        parameters = Bounds(self.facts, self.local)

        def inside(symbol: Symbol) -> Polynomial | None:
            is_clamp = isinstance(symbol.expr, Op) and symbol.expr.name in _PIECEWISE
            moving = (own for own in symbol.operands[-2:] if not parameters.is_outer(own))
            return next(moving, None) if is_clamp else None

        return self._through(value, inside)

    def _unwrapped(self, value: Polynomial, rows: Polynomial) -> Polynomial:
        """The same, give or take multiples of `rows`."""

        def is_turn(length: Polynomial) -> bool:
            excess = poly.minus(length, rows)
            is_likely = poly.value_of(length) is None and self.facts.sample(excess) == 0
            claim = make.equal(*map(self.symbols.expression, (length, rows)))
            return not excess or (is_likely and self.facts.expects(claim))

        def inside(symbol: Symbol) -> Polynomial | None:
            if not (isinstance(symbol.expr, Op) and symbol.operands):
                return None
            first, second = symbol.operands[-2:][0], symbol.operands[-1]
            if symbol.expr.name in ("mod", "remainder") and is_turn(second):
                return first
            gap = poly.minus(self._unwrapped(first, rows), self._unwrapped(second, rows))
            is_alike = not gap or is_turn(gap) or is_turn(poly.scaled(gap, -1))
            return second if symbol.expr.name == "select" and is_alike else None

        return self._through(value, inside)

    def _through(
        self, value: Polynomial, inside: Callable[[Symbol], Polynomial | None]
    ) -> Polynomial:
        for rank in sorted(poly.unknowns(value)):
            if (found := inside(self.symbols.table[rank])) is not None:
                value = poly.replaced(value, rank, self._through(found, inside))
        return value

    def _refusal(self, access: Access, reason: str, all_: list[Access]) -> Undistributable:
        arrays = [access.array, *(other.array for other in all_)]
        return Undistributable(access.stmt.span, f"in '{access.array.name}', {reason}", arrays)
