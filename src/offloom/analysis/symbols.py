"""Integer expressions as polynomials over symbols, each with a range.

A symbol is whatever is not a sum or a product: a variable, an extent, a quotient, a load. Symbols
are ranked so that one is bounded only by lower ones: parameters first, then the other variables in
order of definition, then those that can change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from offloom.analysis import polynomial as poly
from offloom.analysis.polynomial import Interval, Polynomial
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Const, Expr, Extent, Load, Op, Var, Variable
from offloom.ir.traverse import is_stable, nodes
from offloom.ir.types import BOOL, INDEX, WIDE, ScalarType
from offloom.support.boundary import LARGEST_EXTENT

_AGE_SHIFT = 32
_CHANGING = 2**40
FIRST_LOCAL = 1 << _AGE_SHIFT
"""Symbols below this rank depend on parameters alone."""

_MOST_TERMS = 16
_HIGHEST_DEGREE = 5
_LARGEST_SYMBOL = 40
_OF_NATURAL_NUMBERS = {
    "quotient": "floordiv",
    "divide": "floordiv",
    "remainder": "mod",
    "fmod": "mod",
}


@dataclass
class Symbol:
    expr: Expr
    range: Interval
    variables: frozenset[Variable]
    loads: bool
    operands: tuple[Polynomial, ...] = ()
    """Of a minimum, maximum, quotient, remainder or selection."""
    axioms: list[Polynomial] = field(default_factory=list)
    """Each is at least zero, wherever the symbol is in scope."""


class Symbols:
    def __init__(self, on_wrap: Callable[[Polynomial], None]) -> None:
        self.table: dict[int, Symbol] = {}
        self.parameters: set[Variable] = set()
        self.definitions: dict[Expr, Expr] = {}
        self.equal: dict[int, Polynomial] = {}
        self._ranks: dict[Expr, int] = {}
        self._known: dict[Expr, Polynomial] = {}
        self._on_wrap = on_wrap

    def range_of(self, rank: int) -> Interval:
        return self.table[rank].range

    def interval(self, polynomial: Polynomial) -> Interval:
        return poly.interval(polynomial, self.range_of)

    def narrow(self, rank: int, low: int, high: int) -> None:
        symbol = self.table[rank]
        symbol.range = max(symbol.range[0], low), min(symbol.range[1], high)

    def equate(self, rank: int, value: Polynomial) -> None:
        self.equal[rank] = value
        self._known.clear()

    def undefine(self, variables: Iterable[Variable]) -> None:
        """So that code can be gone through again, with other spellings of the same values."""
        for variable in variables:
            if isinstance(variable, ArrayVar):
                for axis in range(variable.type.ndim):
                    self.definitions.pop(Extent(variable, axis), None)
            else:
                self.definitions.pop(variable, None)
        self._known.clear()

    def polynomial(self, expr: Expr) -> Polynomial:
        if isinstance(expr, Const):
            return poly.constant(int(expr.value))
        known = self._known.get(expr)
        if known is None:
            known = self._convert(expr)
            while stale := poly.unknowns(known) & self.equal.keys():
                rank = max(stale)
                known = poly.replaced(known, rank, self.equal[rank])
            self._known[expr] = known
        return known

    def expression(self, polynomial: Polynomial, type: ScalarType = INDEX) -> Expr:
        total: Expr = make.const(0, type)
        for monomial, factor in sorted(
            polynomial.items(), key=lambda t: (not t[0], t[1] < 0, t[0])
        ):
            term: Expr = make.const(abs(factor), type)
            for rank in monomial:
                term = make.mul(term, make.cast(self.table[rank].expr, type))
            total = make.op("add" if factor > 0 else "sub", total, term)
        return total

    def rank(self, expr: Expr) -> int:
        """Of the symbol that stands for the whole expression."""
        if (rank := self._ranks.get(expr)) is not None:
            return rank
        parts = nodes(expr)
        used = frozenset(part for part in parts if isinstance(part, Var | ArrayVar))
        loads = any(isinstance(part, Load) for part in parts)
        age = _CHANGING if loads else max(map(self._age, used), default=1)
        limits = (0, LARGEST_EXTENT) if isinstance(expr, Extent) else type_range(expr.type)
        rank = self._ranks[expr] = (age << _AGE_SHIFT) + len(self.table)
        self.table[rank] = Symbol(expr, limits, used, loads)
        return rank

    def congruence(self, rank: int) -> list[Polynomial]:
        """For a remainder by a constant, the claims that tie it to the quotient."""
        match self.table[rank].expr:
            case Op("mod" | "and" as name, (dividend, Const(int(value))), type):
                divisor = value + (name == "and")
                if 1 < divisor <= type.highest and (name == "mod" or not divisor & value):
                    quotient = make.op("floordiv", dividend, make.const(divisor, type))
                    rest = poly.plus(self.polynomial(dividend), self.polynomial(quotient), -divisor)
                    gap = poly.minus(rest, poly.unknown(rank))
                    return [gap, poly.scaled(gap, -1)]
        return []

    def _age(self, variable: Variable) -> int:
        if variable in self.parameters:
            return 0
        return _CHANGING if variable.mutable else variable.serial + 1

    def _convert(self, expr: Expr) -> Polynomial:
        if isinstance(expr, Op):
            return self._convert_operation(expr)
        if (definition := self.definitions.get(expr)) is None:
            return poly.unknown(self.rank(expr))
        value = self.polynomial(definition)
        if is_stable(definition) and self._is_small(value):
            return value
        rank = self.rank(expr)
        self.narrow(rank, *self.interval(value))
        return poly.unknown(rank)

    def _is_small(self, value: Polynomial) -> bool:
        size = sum(len(nodes(self.table[rank].expr)) for rank in poly.unknowns(value))
        return size <= _LARGEST_SYMBOL

    def _convert_operation(self, expr: Op) -> Polynomial:
        name, type = expr.name, expr.type
        if type is BOOL or expr.args[-1:] == () or expr.args[-1].type.is_float:
            return poly.unknown(self.rank(expr))
        args = [self.polynomial(arg) for arg in expr.args]
        exact = _ring_operation(name, args)
        if exact is None:
            return self._compound(expr, args)
        if len(exact) <= _MOST_TERMS and all(len(term) <= _HIGHEST_DEGREE for term in exact):
            if type in (INDEX, WIDE) and name != "cast":
                return exact
            if not self._fits(exact, type):
                self._on_wrap(exact)
            if self._fits(exact, type):
                return exact
        return poly.unknown(self.rank(expr))

    def _fits(self, value: Polynomial, type: ScalarType) -> bool:
        low, high = self.interval(value)
        return type.lowest <= low and high <= type.highest

    def _compound(self, expr: Op, args: list[Polynomial]) -> Polynomial:
        name = expr.name
        amount = poly.value_of(args[-1]) or 0
        is_plain = self.interval(args[0])[0] >= 0 and self.interval(args[-1])[0] > 0
        meaning = _OF_NATURAL_NUMBERS.get(name) if is_plain else None
        if name == "shr" and 0 < amount < expr.type.bits - 1:
            name, amount = "floordiv", 2**amount
            args = [args[0], poly.constant(amount)]
        if (
            name == "floordiv"
            and amount > 0
            and all(c % amount == 0 for m, c in args[0].items() if m)
        ):
            return {m: c // amount for m, c in args[0].items() if c // amount}
        # Spelt in one way, so that equal values are one symbol.
        spelt = tuple(
            original if original.type is BOOL else self.expression(arg, expr.type)
            for original, arg in zip(expr.args, args, strict=True)
        )
        rank = self.rank(Op(name, spelt, expr.type))
        symbol, name = self.table[rank], meaning or name
        if not symbol.operands:
            symbol.operands = tuple(args)
            symbol.axioms += _axioms(name, poly.unknown(rank), args, self.interval(args[0])[0] >= 0)
        ranges = [self.interval(arg) for arg in args]
        limits = _range_after(name, ranges)
        if limits and expr.type.lowest <= limits[0] and limits[1] <= expr.type.highest:
            self.narrow(rank, *limits)
        return poly.unknown(rank)


def type_range(type: ScalarType) -> Interval:
    return type.lowest, type.highest


def _ring_operation(name: str, args: list[Polynomial]) -> Polynomial | None:
    match name:
        case "cast":
            return args[0]
        case "add":
            return poly.plus(args[0], args[1])
        case "sub":
            return poly.minus(args[0], args[1])
        case "mul":
            return poly.times(args[0], args[1])
        case "neg":
            return poly.scaled(args[0], -1)
        case "shl" if (amount := poly.value_of(args[1])) is not None and 0 <= amount < 64:
            return poly.scaled(args[0], 2**amount)
    return None


def _axioms(name: str, me: Polynomial, args: list[Polynomial], positive: bool) -> list[Polynomial]:
    if name == "floordiv" and (divisor := poly.value_of(args[1]) or 0) > 0:
        remainder = poly.plus(args[0], me, -divisor)
        return [remainder, poly.minus(poly.constant(divisor - 1), remainder)]
    if name == "and" and positive:
        return [poly.minus(args[0], me)]
    return []


def _range_after(name: str, ranges: list[Interval]) -> Interval | None:
    (low, high), (other_low, other_high) = ranges[-2:][0], ranges[-1]
    largest, other_largest = max(-low, high), max(-other_low, other_high)
    match name:
        case "min":
            return min(low, other_low), min(high, other_high)
        case "max":
            return max(low, other_low), max(high, other_high)
        case "select":
            return min(low, other_low), max(high, other_high)
        case "abs":
            return 0, largest
        case "not":
            return ~high, ~low
        case "floordiv" if other_low > 0:
            corners = [a // b for a in (low, high) for b in (other_low, other_high)]
            return min(corners), max(corners)
        case "floordiv":
            return (0 if low >= 0 and other_low >= 0 else -largest), largest
        case "mod":
            return (0 if other_low >= 0 else -other_largest), max(other_high - 1, 0)
        case "shr":
            return min(low, 0), max(high, 0)
        case "and" if low >= 0 or other_low >= 0:
            return 0, min(most for least, most in ranges if least >= 0)
        case "or" | "xor" if low >= 0 and other_low >= 0:
            return 0, 2 ** max(high, other_high).bit_length() - 1
    return None
