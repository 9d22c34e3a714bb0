"""Nests of independent loops with fixed bounds, taken as one space of iterations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from offloom.analysis.aliasing import Aliases, written_in
from offloom.ir import make
from offloom.ir.nodes import Body, Expr, Let, Load, Loop, Reduction, Stmt, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, defined_in, nodes, variables
from offloom.support.span import Span

_ENDLESS = 2**62


@dataclass(frozen=True)
class Nest:
    loops: tuple[Loop, ...]
    """Outermost first. Only their indices and bounds count, which need nothing of the nest."""
    body: Body
    reductions: tuple[Reduction, ...] = ()
    scans: tuple[Reduction, ...] = ()

    @property
    def span(self) -> Span:
        return self.loops[0].span

    @property
    def counts(self) -> list[Expr]:
        return [make.trips(loop.start, loop.stop) for loop in self.loops]

    @property
    def indices(self) -> list[Var]:
        return [loop.index for loop in self.loops]

    def at(self, offsets: Sequence[Expr]) -> Body:
        """Defines the indices, as so many steps from their starts."""
        pairs = zip(self.loops, offsets, strict=True)
        return tuple(Let(loop.index, make.add(loop.start, n), loop.span) for loop, n in pairs)

    def at_flat(self, flat: Expr, code: Sketch, modest: bool = True) -> None:
        """Defines the indices of the iteration with this number."""
        code.emit(*self.at(code.unravel(flat, self.counts, modest)))

    def as_loop(self) -> Loop:
        body = self.body
        for loop in reversed(self.loops):
            body = (nested := replace(loop, body=body),)
        return nested


def total_of(counts: Sequence[Expr]) -> Expr:
    """Their product; or, where that overflows, a number that nothing will ever count up to."""

    def times(first: Expr, second: Expr) -> Expr:
        if (a := make.integer_of(first)) is not None and (b := make.integer_of(second)) is not None:
            return make.const(min(a * b, _ENDLESS))
        product = make.op("min", make.mul(first, second), make.const(_ENDLESS))
        return make.select(make.op("mul_fits", first, second), product, make.const(_ENDLESS))

    return reduce(times, counts) if counts else make.ONE


def with_definitions_sunk(loop: Loop, aliases: Aliases) -> Loop | None:
    """The loop that is all of this one's work, with the definitions before it inside it."""
    *before, inner = loop.body or (None,)
    written, changing = written_in(loop.body), assigned_in(loop.body)

    def can_sink(stmt: Stmt | None) -> bool:
        if not (isinstance(stmt, Let) and isinstance(stmt.value, Expr)):
            return False
        parts = nodes(stmt.value, stmt.variable)
        read = [part.array for part in parts if isinstance(part, Load)]
        return changing.isdisjoint(parts) and not any(
            aliases.may_touch(a, b) for a in read for b in written
        )

    if not (isinstance(inner, Loop) and all(map(can_sink, before))):
        return None
    if defined_in(loop.body[:-1]).intersection(variables(inner.start, inner.stop)):
        return None
    return replace(inner, body=loop.body[:-1] + inner.body)


def nest_of(loop: Loop, aliases: Aliases) -> Nest:
    """The loop must be parallel or a scan."""
    unfixed = assigned_in(loop.body) | defined_in([loop])
    loops, body = [loop], loop.body
    while inner := with_definitions_sunk(replace(loop, body=body), aliases):
        bounds = nodes(loop.start, loop.stop, inner.start, inner.stop)
        fixed = not any(isinstance(part, Load) or part in unfixed for part in bounds)
        alike = inner.parallel == loop.parallel and set(inner.scans) == set(loop.scans)
        if not (fixed and alike and set(inner.reductions) <= set(loop.reductions)):
            break
        loops.append(inner)
        body = inner.body
    return Nest(tuple(loops), body, loop.reductions, loop.scans)
