"""Search the names at a point for those that lead to some storage, or add up to some number."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from itertools import product

from offloom.analysis import polynomial as poly
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op, Var
from offloom.ir.types import BOOL
from offloom.mapping.naming.names import (
    Formula,
    Found,
    Path,
    Scope,
    combined,
    is_spellable,
    length_of,
    symbol_for,
)
from offloom.mapping.sections import bound
from offloom.mapping.storage import Pointer, Storage, ordered

_LONGEST_PATH = 6
_SMALL_TABLE = 8
_DEEPEST_DIVISION = 2


class Lexicon:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.counters, self.numbers = scope, scope.counters, scope.model.numbers
        self.places: dict[Storage, list[tuple[Path, Found]]] = defaultdict(list)
        self._integers: dict[Hashable, tuple[Polynomial, Path]] = {}
        self._macros: dict[int, bool] = {}
        self._formulas: dict[Hashable, Formula | None] = {}
        pending = deque(
            (Path(name, (), found.type), found, 0) for name, found in scope.roots.items()
        )
        seen: set[Hashable] = set()
        while pending:
            path, found, rows = pending.popleft()
            value = found.value
            if isinstance(value, Pointer):
                self.places[value.storage].append((path, found))
                if len(path.steps) < _LONGEST_PATH and (key := (value, found.type)) not in seen:
                    seen.add(key)
                    pending += self._within(path, found, rows)
            elif value is not None:
                terms = self.numbers.polynomial(value)
                self._integers.setdefault(bound(terms), (terms, path))
            is_named = not path.has_call and all(isinstance(step, str) for step in path.steps)
            if found.place and found.type.kind in ("integer", "float") and is_named:
                self.places[found.place.storage].append((path, found._replace(value=found.place)))

    def _within(self, path: Path, found: Found, rows: int) -> Iterator[tuple[Path, Found, int]]:
        scope, type = self.scope, found.type
        assert isinstance(found.value, Pointer)
        if type.record:
            fields = (
                (name, scope.field(found, field)) for name, field in type.record.fields.items()
            )
            for name, inner in (*fields, *scope.calls(found)):
                if inner:
                    yield path.then(name, inner.type), inner, rows
            return
        if not type.is_address or type.target.kind not in ("record", "pointer", "integer", "array"):
            return
        storage = found.value.storage
        contents = scope.model.tracer.memory.contents(
            ordered(storage.concrete)[-1], scope.point.time
        )
        count = self.numbers.value(storage.extent) if storage.extent else None
        count = (count or 0) // (type.target.size or 1)
        indices: list[Expr] = [make.ZERO] if path.root != "this" or path.steps else []
        if 1 < count <= _SMALL_TABLE and contents.cells:
            indices += map(make.const, range(1, count))
        is_unknown = storage.kind == "outside" or bool(storage.indices)
        holds_rows = bool(contents.series) or (is_unknown and type.target.kind == "pointer")
        is_table = holds_rows or type.target.kind == "integer"
        for index in (*indices, *self.counters[rows : rows + is_table]):
            if inner := scope.element(found, index):
                yield path.then(Formula(index), inner.type), inner, rows + (index in self.counters)

    def integers(self) -> Iterator[tuple[Expr, Formula]]:
        return (
            (self.numbers.expression(terms), symbol_for(path))
            for terms, path in self._integers.values()
        )

    def formula(self, value: Polynomial) -> Formula | None:
        """Named constants keep their names where they have any here."""
        if (key := bound(value)) not in self._formulas:
            for rank in poly.unknowns(value):
                symbol, (low, high) = (
                    self.numbers.symbol(rank),
                    self.numbers.facts.symbols.range_of(rank),
                )
                if low == high and isinstance(symbol, Op) and isinstance(symbol.args[0], Const):
                    value = poly.replaced(value, rank, poly.constant(low))
            found = self._formula(value, _DEEPEST_DIVISION)
            for rank in poly.unknowns(value) if found is None else ():
                low, high = self.numbers.facts.symbols.range_of(rank)
                if low == high and self._atom(rank) is None:
                    value = poly.replaced(value, rank, poly.constant(low))
            self._formulas[key] = (
                found or self._formula(value, _DEEPEST_DIVISION) or self._by_value(value)
            )
        return self._formulas[key]

    def _by_value(self, value: Polynomial) -> Formula | None:
        plain = self.numbers.without_names(value)
        same = (
            p for terms, p in self._integers.values() if self.numbers.without_names(terms) == plain
        )
        return symbol_for(path) if (path := next(same, None)) else None

    def _formula(self, value: Polynomial, depth: int) -> Formula | None:
        if (constant := poly.value_of(value)) is not None:
            return Formula(make.const(constant))
        macros = all(self._macro(rank) for rank in poly.unknowns(value))
        if not (macros and len(value) == 1) and (known := self._integers.get(bound(value))):
            return symbol_for(known[1])
        options = [self._sum(value)]
        if depth and (options[0] is None or length_of(options[0]) > 3):
            options += self._quotients(value, depth)
        return min(filter(None, options), key=length_of, default=None)

    def _quotients(self, value: Polynomial, depth: int) -> Iterator[Formula | None]:
        """As a multiple of a variable, plus a rest."""
        ranks = poly.unknowns(value)
        for rank, shift in product(sorted(ranks), (1, -1, 2, -2)) if len(value) > 2 else ():
            near = poly.minus(poly.unknown(rank), {}, shift)
            times, rest = divided(value, near)
            if (
                not rest
                and (left := self._formula(near, 0))
                and (right := self._formula(times, depth - 1))
            ):
                yield combined("mul", left, right)
        for terms, path in self._integers.values():
            own = poly.unknowns(terms)
            is_atom = len(terms) == 1 and terms == poly.unknown(min(own, default=0))
            if own and own <= ranks and not is_atom:
                times, rest = divided(value, terms)
                factor = self._formula(times, depth - 1) if times else None
                if factor and (extra := self._formula(rest, depth - 1)):
                    yield _plus(combined("mul", factor, symbol_for(path)), extra)

    def _sum(self, value: Polynomial) -> Formula | None:
        total = Formula(make.ZERO)
        for monomial, factor in sorted(value.items(), key=lambda t: (t[1] < 0, -len(t[0]), t[0])):
            term = Formula(make.const(abs(factor)))
            for rank in monomial:
                if (atom := self._atom(rank)) is None:
                    return None
                term = combined("mul", term, atom)
            total = combined("add" if factor > 0 else "sub", total, term)
        return total

    def _atom(self, rank: int) -> Formula | None:
        symbol = self.numbers.symbol(rank)
        if symbol in self.counters or self._macro(rank):
            return Formula(symbol)
        if known := self._integers.get(bound(poly.unknown(rank))):
            return symbol_for(known[1])
        for terms, path in self._integers.values():
            shift = poly.value_of(poly.minus(poly.unknown(rank), terms))
            if shift is not None:
                return _plus(symbol_for(path), Formula(make.const(shift)))
        if isinstance(symbol, Op):
            return self._operation(symbol)
        return self._element(symbol) if isinstance(symbol, Var) else None

    def condition(self, test: Expr) -> Formula | None:
        truth = self.numbers.polynomial(make.select(test, make.ONE, make.ZERO))
        if known := self._integers.get(bound(truth)):
            return combined("ne", symbol_for(known[1]), Formula(make.ZERO))
        return self._operation(test)

    def _operation(self, expr: Expr) -> Formula | None:
        if not isinstance(expr, Op) or not is_spellable(expr):
            return None
        if not self.scope.can_evaluate(expr, expr.args):
            return None
        parts = [
            self.formula(self.numbers.polynomial(arg))
            if arg.type is not BOOL
            else self.condition(arg)
            for arg in expr.args
        ]
        return None if None in parts else combined(expr.name, *filter(None, parts))

    def _element(self, symbol: Var) -> Formula | None:
        """Such as `starts[n]`."""
        storage, _, arguments = self.numbers.applied.get(symbol, (None, 0, ()))
        for path, found in self.places.get(storage, ()) if isinstance(storage, Storage) else ():
            if (
                found.type.is_address
                and found.type.target.kind == "integer"
                and isinstance(found.value, Pointer)
            ):
                gap = self.numbers.polynomial(make.sub(arguments[-1], found.value.offset))
                index, rest = divided(gap, poly.constant(found.type.target.size))
                if not rest and (position := self.formula(index)):
                    formula = symbol_for(path.then(position, found.type.target))
                    if self.scope.number(formula) is symbol:
                        return formula
        return None

    def _macro(self, rank: int) -> bool:
        if rank not in self._macros:
            self._macros[rank] = self._is_defined(rank)
        return self._macros[rank]

    def _is_defined(self, rank: int) -> bool:
        """Whether it is a macro or an enumerator that is surely defined here, with that value."""
        symbol = self.numbers.symbol(rank)
        name = self.numbers.macros.get(symbol) if isinstance(symbol, Var) else None
        if name is None or sum(other == name for other in self.numbers.macros.values()) > 1:
            return False
        source, offset, _ = self.scope.point.location
        defined = [at for own, _, at in source.macros if own == name]
        defined += (
            m.start()
            for m in re.finditer(rf"\benum\b[^;{{]*{{[^}}]*\b{name}\b".encode(), source.code)
        )
        return (
            max(defined) < offset
            if defined
            else bool(re.search(rf"\b{name}\b".encode(), source.code))
        )


def _plus(first: Formula, second: Formula) -> Formula:
    if isinstance(second.expr, Const) and second.expr.value < 0:
        return combined("sub", first, Formula(make.const(-second.expr.value)))
    return combined("add", first, second)


def divided(value: Polynomial, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A quotient, and what is left over."""
    lead = max(divisor, key=lambda monomial: (len(monomial), monomial))
    quotient: Polynomial = {}
    for _ in range(4 * len(value)):
        for monomial, factor in sorted(value.items(), key=lambda t: (-len(t[0]), t[0])):
            rest = list(monomial)
            if (
                all(monomial.count(rank) >= lead.count(rank) for rank in lead)
                and not factor % divisor[lead]
            ):
                for rank in lead:
                    rest.remove(rank)
                term = {tuple(rest): factor // divisor[lead]}
                quotient, value = (
                    poly.plus(quotient, term),
                    poly.minus(value, poly.times(term, divisor)),
                )
                break
        else:
            break
    return quotient, value
