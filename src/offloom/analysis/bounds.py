"""The least and the greatest value of an integer, in terms of what is known further out."""

from __future__ import annotations

from collections.abc import Container, Sequence

from offloom.analysis import polynomial as poly
from offloom.analysis.facts import Facts
from offloom.analysis.polynomial import Polynomial
from offloom.analysis.symbols import Symbol
from offloom.ir import make
from offloom.ir.nodes import Expr, Loop, Op, Variable
from offloom.ir.types import INDEX

LOWER, UPPER = -1, 1
_MOST_STEPS = 24
_USEFUL_RANGE = 2**31


class Bounds:
    """Eliminates loads and the `inner` variables, among which are the indices of `loops`.

    `facts` must hold inside the loops.
    """

    def __init__(
        self, facts: Facts, inner: Container[Variable], loops: Sequence[Loop] = ()
    ) -> None:
        self.facts, self.symbols, self.inner = facts, facts.symbols, inner
        self.loops: dict[Expr, Loop] = {loop.index: loop for loop in loops}

    def is_inner(self, rank: int) -> bool:
        symbol = self.symbols.table[rank]
        return symbol.loads or any(variable in self.inner for variable in symbol.variables)

    def is_outer(self, value: Polynomial) -> bool:
        return not any(map(self.is_inner, poly.unknowns(value)))

    def expression(self, value: Polynomial | None) -> Expr | None:
        """None if working it out might overflow."""
        if value is None:
            return None
        claims = poly.minus(value, {}, -INDEX.lowest), poly.minus({}, value, INDEX.highest)
        fits = all(map(self.facts.proves_nonnegative, claims))
        return self.symbols.expression(value) if fits else None

    def of(self, value: Polynomial | None, end: int) -> Polynomial | None:
        for _ in range(_MOST_STEPS):
            if value is None or self.is_outer(value):
                return value
            rank = max(filter(self.is_inner, poly.unknowns(value)))
            factor, rest = poly.split(value, rank)
            sign = self.sign(factor)
            extreme = sign and self._of_symbol(self.symbols.table[rank], end * sign)
            value = (
                poly.plus(rest, poly.times(factor, extreme)) if isinstance(extreme, dict) else None
            )
        return None

    def sign(self, value: Polynomial) -> int:
        """1 if it is never negative, -1 if it is never positive, and 0 if neither is known."""
        signs = (s for s in (1, -1) if self.facts.proves_nonnegative(poly.scaled(value, s)))
        return next(signs, 0)

    def _of_symbol(self, symbol: Symbol, end: int) -> Polynomial | None:
        if loop := self.loops.get(symbol.expr):
            last = make.sub(loop.stop, make.ONE)
            return self.symbols.polynomial(loop.start if end == LOWER else last)
        found = self._of_operation(symbol, end) if isinstance(symbol.expr, Op) else None
        extreme = symbol.range[end == UPPER]
        return poly.constant(extreme) if found is None and abs(extreme) < _USEFUL_RANGE else found

    def _of_operation(self, symbol: Symbol, end: int) -> Polynomial | None:
        assert isinstance(symbol.expr, Op)
        name, operands = symbol.expr.name, symbol.operands[-2:]
        if name in ("min", "max", "select") and operands:
            sides = [self.expression(self.of(operand, end)) for operand in operands]
            known = [side for side in sides if side is not None]
            outwards = "max" if end == UPPER else "min"
            if len(known) == 2:
                joined = make.op(outwards if name == "select" else name, *known)
                return self.symbols.polynomial(joined)
            is_enough = known and name not in ("select", outwards)
            return self.symbols.polynomial(known[0]) if is_enough else None
        if name not in ("floordiv", "mod") or not operands or not self.is_outer(operands[1]):
            return None
        below_divisor = poly.minus(operands[1], {}, -1)
        if not self.facts.proves_nonnegative(below_divisor):
            return None
        if name == "mod":
            return below_divisor if end == UPPER else {}
        dividend, divisor = self.expression(self.of(operands[0], end)), self.expression(operands[1])
        if dividend is None or divisor is None:
            return None
        return self.symbols.polynomial(make.op("floordiv", dividend, divisor))
