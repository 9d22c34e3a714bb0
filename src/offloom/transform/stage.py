"""Copy what a tile of iterations reads of an array into local memory, and read it there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.facts import Facts
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Body, Expr, Extent, Load, Loop, Var, Variable
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, defined_in

_NEAR = 32
"""Reads share a window if they are at most so far apart."""
_LARGEST_STEP = 4


class Axis(NamedTuple):
    """The subscripts are the sum of step times tiled index, plus something from low to high."""

    steps: tuple[int, ...]
    low: Polynomial
    high: Polynomial


class Side(NamedTuple):
    """Of a tile, along one tiled index."""

    corner: Expr
    """The index's first value."""
    length: int
    offset: Expr
    """From the corner to the iteration at hand."""


@dataclass
class Window:
    """Reads of one array that move together with the tiled indices."""

    array: ArrayVar
    axes: list[Axis]
    reads: list[tuple[Access, list[Polynomial]]] = field(default_factory=list)
    """With each, what its subscripts are apart from the tiled indices."""

    def moves_with(self, position: int) -> bool:
        return any(axis.steps[position] for axis in self.axes)

    def spreads(self, facts: Facts) -> list[Expr]:
        return [facts.symbols.expression(poly.minus(axis.high, axis.low)) for axis in self.axes]

    def shape(self, lengths: Sequence[int], spreads: Sequence[Expr]) -> list[Expr]:
        reaches = (
            sum(abs(step) * (n - 1) for step, n in zip(axis.steps, lengths, strict=True))
            for axis in self.axes
        )
        return [make.add(s, make.const(r + 1)) for s, r in zip(spreads, reaches, strict=True)]

    def room(self, lengths: Sequence[int], facts: Facts, widest: int) -> list[int]:
        """If no unknown spread exceeds `widest`. Odd rows keep a column in different banks."""
        spreads = [
            s if make.integer_of(s) is not None else make.const(widest) for s in self.spreads(facts)
        ]
        room = [max(make.integer_of(n) or 0, 1) for n in self.shape(lengths, spreads)]
        return [*room[:-1], room[-1] | 1]

    def bytes(self, lengths: Sequence[int], facts: Facts, widest: int) -> int:
        return prod(self.room(lengths, facts, widest)) * self.array.type.element.bits // 8


def windows_in(
    body: Body, tiled: Sequence[Var], varying: set[Variable], fixed: set[ArrayVar], facts: Facts
) -> list[Window]:
    """Of reads of the `fixed` arrays. `varying` differ within a tile, as does all in the body."""
    found: list[Window] = []
    inner = varying | defined_in(body) | assigned_in(body) | set(tiled)
    for access in accesses_in(body):
        if access.array not in fixed or not (own := _window(access, tiled, inner, facts)):
            continue
        for window in found:
            if window.array is own.array and all(map(_is_near, window.axes, own.axes)):
                window.axes = list(map(_hull, window.axes, own.axes))
                window.reads += own.reads
                break
        else:
            found.append(own)
    return found


def _window(
    access: Access, tiled: Sequence[Var], inner: set[Variable], facts: Facts
) -> Window | None:
    loops = [step for step in access.path if isinstance(step, Loop)]
    bounds, symbols = Bounds(facts, inner, loops), facts.symbols
    counters = {symbols.rank(loop.index) for loop in loops}
    ends = (symbols.polynomial(end) for loop in loops for end in (loop.start, loop.stop))
    if not all(map(bounds.is_outer, ends)):
        return None
    axes, rests = [], []
    for index in access.indices:
        rest, steps = symbols.polynomial(index), []
        for variable in tiled:
            factor, rest = poly.split(rest, symbols.rank(variable))
            if (step := poly.value_of(factor)) is None or abs(step) > _LARGEST_STEP:
                return None
            steps.append(step)
        low, high = bounds.of(rest, LOWER), bounds.of(rest, UPPER)
        if any(map(bounds.is_inner, poly.unknowns(rest) - counters)) or low is None or high is None:
            return None
        if bounds.expression(low) is None or bounds.expression(poly.minus(high, low)) is None:
            return None
        axes.append(Axis(tuple(steps), low, high))
        rests.append(rest)
    moves = any(any(axis.steps) for axis in axes)
    return Window(access.array, axes, [(access, rests)]) if moves else None


def _is_near(first: Axis, second: Axis) -> bool:
    # On an axis that stands still, only constants are joined, like the parts of a complex number.
    reach = _NEAR if any(first.steps) or poly.value_of(first.low) is not None else 0
    gaps = (poly.value_of(poly.minus(a, b)) for a, b in zip(first[1:], second[1:], strict=True))
    return first.steps == second.steps and all(g is not None and abs(g) <= reach for g in gaps)


def _hull(first: Axis, second: Axis) -> Axis:
    low = min(first.low, second.low, key=lambda end: end.get((), 0))
    return Axis(first.steps, low, max(first.high, second.high, key=lambda end: end.get((), 0)))


def fill(
    window: Window, copy: ArrayVar, sides: Sequence[Side], lanes: int, facts: Facts, code: Sketch
) -> Mapping[Any, Expr]:
    """Has the `lanes` of a group fill the copy. Gives what to read in place of each read."""
    expression = facts.symbols.expression

    def origin(axis: Axis, along: Sequence[Expr], sign: int) -> Expr:
        total = make.ZERO
        for step, side, value in zip(axis.steps, sides, along, strict=True):
            far_end = make.const(sign * step * (side.length - 1) * (step < 0))
            total = make.add(total, make.add(make.mul(make.const(step), value), far_end))
        return total

    corners, offsets = [side.corner for side in sides], [side.offset for side in sides]
    first = [make.add(origin(axis, corners, 1), expression(axis.low)) for axis in window.axes]
    spreads = [make.op("max", spread, make.ZERO) for spread in window.spreads(facts)]
    shape = window.shape([side.length for side in sides], spreads)
    size = make.product(shape)
    lane = make.add(make.mul(make.ROW, make.LANES), make.LANE)
    with ExitStack() as stack:
        if lanes == 1:
            here = [
                stack.enter_context(code.loop("i", make.ZERO, length, vector=at == len(shape)))
                for at, length in enumerate(shape, 1)
            ]
        else:
            rounds = make.pieces(size, make.const(lanes))
            turn = stack.enter_context(code.loop("round", make.ZERO, rounds, vector=True))
            flat = code.position("flat", make.add(make.mul(turn, make.const(lanes)), lane))
            stack.enter_context(code.when(make.less(flat, size)))
            here = code.unravel(flat, shape)
        there = [code.let("i", make.add(*pair)) for pair in zip(first, here, strict=True)]
        code.store(copy, here, make.const(0, copy.type.element))
        inside = (make.within(i, make.ZERO, Extent(window.array, n)) for n, i in enumerate(there))
        with code.when(make.all_of(*inside)):
            code.store(copy, here, Load(window.array, tuple(there)))
    return {
        Load(access.array, access.indices): Load(
            copy,
            tuple(
                make.add(origin(axis, offsets, -1), expression(poly.minus(rest, axis.low)))
                for axis, rest in zip(window.axes, rests, strict=True)
            ),
        )
        for access, rests in window.reads
    }
