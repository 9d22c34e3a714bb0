"""How far from a loop's index the subscripts of its accesses lie."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import reduce
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, enter
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Expr, Loop, Variable

_MARGINS = (0, 1, 2, 3, 4, 8)
"""Those tried for a subscript that is not linear, such as one that is clamped to its axis."""


class Reach(NamedTuple):
    """From `low` to `high`, both included."""

    low: Expr
    high: Expr


class Reaches:
    """`facts` must hold outside the code, and know the definitions of its `inner` variables."""

    def __init__(self, facts: Facts, inner: Collection[Variable]) -> None:
        self.facts, self.inner = facts, inner

    def of(self, access: Access, axis: int, loop: Loop | None) -> Reach | None:
        """Without a loop, the subscript's own range."""
        subscript = access.indices[axis]
        gap = subscript if loop is None else make.sub(subscript, loop.index)
        others = [s for s in access.path if isinstance(s, Loop) and s is not loop]
        bounds = Bounds(self.facts, self.inner, others)
        value = self.facts.symbols.polynomial(gap)
        if all(
            self._is_counter(rank, others) for rank in poly.unknowns(value) if bounds.is_inner(rank)
        ):
            low, high = (bounds.expression(bounds.of(value, end)) for end in (LOWER, UPPER))
            return None if low is None or high is None else Reach(low, high)
        return None if loop is None else self._by_trial(gap, access)

    def _is_counter(self, rank: int, loops: list[Loop]) -> bool:
        return any(self.facts.symbols.table[rank].expr is loop.index for loop in loops)

    def _by_trial(self, gap: Expr, access: Access) -> Reach | None:
        with self.facts.scope():
            enter(self.facts, access.path)
            low, high = (
                next(
                    (m for m in _MARGINS if self.facts.proves(make.at_most(side, make.const(m)))),
                    None,
                )
                for side in (make.op("neg", gap), gap)
            )
        return None if low is None or high is None else Reach(make.const(-low), make.const(high))

    def plus(self, first: Expr, second: Expr) -> Expr:
        return self.facts.simplify(make.add(first, second))

    def minus(self, first: Expr, second: Expr) -> Expr:
        return self.facts.simplify(make.sub(first, second))

    def greatest(self, values: Iterable[Expr]) -> Expr:
        return reduce(lambda a, b: self._extreme("max", a, b), values)

    def least(self, values: Iterable[Expr]) -> Expr:
        return reduce(lambda a, b: self._extreme("min", a, b), values)

    def _extreme(self, name: str, first: Expr, second: Expr) -> Expr:
        for small, large in ((first, second), (second, first)):
            if self.facts.proves(make.at_most(small, large)):
                return small if name == "min" else large
        return make.op(name, first, second)

    def hull(self, reaches: Iterable[Reach]) -> Reach:
        lows, highs = zip(*reaches, strict=True)
        return Reach(self.least(lows), self.greatest(highs))

    def moved(self, reach: Reach, by: Reach) -> Reach:
        return Reach(self.plus(reach.low, by.low), self.plus(reach.high, by.high))
