"""The program's integers, as IR expressions over symbols that never change.

Integers are taken not to overflow. A named constant is a symbol whose value is known, so that a
section can be spelt `a[0:N]` and still be compared with `a[0:1000]`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.facts import Facts
from offloom.analysis.polynomial import Polynomial
from offloom.frontend.c.syntax import INTEGER, Type
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op, Var
from offloom.ir.traverse import nodes, rewrite
from offloom.ir.types import BOOL, INDEX

_LARGEST = 2**31
_MOST_NODES = 60
_MOST_CONDITIONS = 200
_MOST_CASES = 300


class Known(NamedTuple):
    """The conditions that hold at a point of the program, latest first."""

    condition: Expr
    rest: Known | None

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


def conditions(known: Known | None, since: Known | None = None) -> Iterator[Expr]:
    while known is not None and known is not since:
        yield known.condition
        known = known.rest


class Numbers:
    def __init__(self) -> None:
        self.facts = Facts()
        self.now = 0
        self.macros: dict[Var, str] = {}
        self.counts: list[Expr] = []
        """Sizes of allocations and counts of loops."""
        self.applied: dict[Var, tuple[Hashable, int, tuple[Expr, ...]]] = {}
        """Symbols that are some unknown function, made at some time, of some arguments."""
        self.loop_ends: dict[Var, int] = {}
        """For each loop's index, the time at which its body was done."""
        self.assumed: Hashable = None
        """Stands for what is being assumed, in the keys of remembered answers."""
        self.unset: set[Expr] = set()
        """The values of variables that were never set."""
        self._cases = 0
        self._born: dict[Expr, int] = {}
        self._shared: dict[Hashable, Var] = {}
        self._plain: dict[Expr, Polynomial] = {}

    def tick(self) -> int:
        self.now += 1
        return self.now

    # --- Making symbols ---

    def fresh(self, type: Type = INTEGER, born: int | None = None) -> Var:
        symbol = Var("u", INDEX)
        self._born[symbol] = self.tick() if born is None else born
        high = 2 ** (8 * type.size - type.is_signed) - 1 if type.size in (1, 2) else _LARGEST
        self.facts.bound(symbol, max(-high - 1, -_LARGEST) if type.is_signed else 0, high)
        return symbol

    def between(self, low: int, high: int = _LARGEST) -> Var:
        symbol = self.fresh()
        self.facts.bound(symbol, low, high)
        return symbol

    def flag(self, born: int | None = None) -> Var:
        symbol = Var("c", BOOL)
        self._born[symbol] = self.tick() if born is None else born
        return symbol

    def named(self, key: Hashable, value: int, macro: str | None = None) -> Expr:
        if abs(value) <= 1:
            return make.const(value)
        if (key, value) not in self._shared:
            symbol = self._shared[key, value] = Var(macro or "k", INDEX)
            self._born[symbol] = 0
            self.facts.bound(symbol, value, value)
            if macro:
                self.macros[symbol] = macro
        return self._shared[key, value]

    def apply(self, function: Hashable, born: int, arguments: tuple[Expr, ...], type: Type) -> Var:
        key = (function, born, *map(self.key, arguments))
        if key not in self._shared:
            symbol = self._shared[key] = self.fresh(type, max([born, *map(self.born, arguments)]))
            self.applied[symbol] = (function, born, arguments)
        return self._shared[key]

    def in_iteration(self, value: Expr, index: Var, other: Expr) -> Expr:
        """What a value of one iteration of the loop over `index` is in the `other` one."""
        start, stop = self._born[index], self.loop_ends[index]

        def moved(node: Expr) -> Expr:
            if not isinstance(node, Var) or self._born[node] < start:
                return node
            if node is index:
                return other
            function, born, old = self.applied.get(node, (node, self._born[node], ()))
            arguments = tuple(rewrite(argument, moved) for argument in old)
            if start <= born <= stop:
                function, born, arguments = (function, born), start - 1, (other, *arguments)
            if arguments == old:
                return node
            result = self.apply(function, born, arguments, INTEGER)
            if node.type is BOOL:
                return make.equal(result, make.ONE)
            self.facts.bound(result, *self.facts.interval(node))
            return result

        return rewrite(value, moved)

    def modest(self, value: Expr) -> Expr:
        """The value, or a symbol for it if it has grown too intricate."""
        if isinstance(value, Op) and len(nodes(value)) > _MOST_NODES:
            value = self.expression(self.polynomial(value))
            if len(nodes(value)) > _MOST_NODES:
                return self.apply(value, self.born(value), (), INTEGER)
        return value

    # --- Asking ---

    def born(self, value: Expr) -> int:
        """When the last of its symbols got its value."""
        if value not in self._born:
            self._born[value] = (
                max(map(self.born, value.args), default=0) if isinstance(value, Op) else 0
            )
        return self._born[value]

    def polynomial(self, value: Expr) -> Polynomial:
        return self.facts.symbols.polynomial(value)

    def expression(self, value: Polynomial) -> Expr:
        return self.facts.symbols.expression(value)

    def symbol(self, rank: int) -> Expr:
        return self.facts.symbols.table[rank].expr

    def plain(self, value: Expr) -> Polynomial:
        if value not in self._plain:
            self._plain[value] = self.without_names(self.polynomial(value))
        return self._plain[value]

    def without_names(self, value: Polynomial) -> Polynomial:
        """With numbers for named constants."""
        for rank in poly.unknowns(value):
            low, high = self.facts.symbols.range_of(rank)
            if low == high:
                value = poly.replaced(value, rank, poly.constant(low))
        return value

    def key(self, value: Expr) -> Hashable:
        return frozenset(self.plain(value).items())

    def value(self, value: Expr) -> int | None:
        return int(value.value) if isinstance(value, Const) else poly.value_of(self.plain(value))

    def same(self, first: Expr, second: Expr) -> bool:
        return first is second or self.plain(first) == self.plain(second)

    def agree(self, size: Expr, other: Expr) -> bool:
        """Whether they are equal whichever way each selection in them goes.

        Where the size is 0, the other may be a variable that was never set.
        """
        self._cases = _MOST_CASES
        return self._agree(self._opened(size), self._opened(other))

    def _opened(self, value: Expr) -> Expr:
        def open_one(node: Expr) -> Expr:
            hidden = (
                self.applied[node][0] if isinstance(node, Var) and node in self.applied else None
            )
            return (
                self._opened(hidden)
                if isinstance(hidden, Op) and len(nodes(hidden)) < 400
                else node
            )

        return rewrite(value, open_one)

    def _agree(self, size: Expr, other: Expr) -> bool:
        if self.same(size, other):
            return True
        tests = [n.args[0] for n in nodes(size, other) if isinstance(n, Op) and n.name == "select"]
        self._cases -= 1
        if not tests or self._cases < 0:
            return self.value(size) == 0 and any(node in self.unset for node in nodes(other))
        test = next(
            t for t in tests if not any(isinstance(n, Op) and n.name == "select" for n in nodes(t))
        )
        for holds, outcome in ((test, make.TRUE), (make.negate(test), make.FALSE)):

            def decided(node: Expr, outcome: Expr = outcome) -> Expr:
                return (
                    outcome
                    if node == test
                    else make.op(node.name, *node.args)
                    if isinstance(node, Op)
                    else node
                )

            if not self.facts.proves(make.negate(holds)):
                with self.facts.scope():
                    self.facts.learn(holds)
                    if not self._agree(rewrite(size, decided), rewrite(other, decided)):
                        return False
        return True

    def proves(self, claim: Expr, known: Known | None) -> bool:
        with self.assuming(known):
            return self.facts.proves(claim)

    @contextmanager
    def assuming(self, known: Known | None) -> Iterator[None]:
        recent = [c for _, c in zip(range(_MOST_CONDITIONS), conditions(known), strict=False)]
        outer, self.assumed = self.assumed, (self.assumed, known)
        try:
            with self.facts.scope():
                for condition in reversed(recent):
                    if isinstance(condition, Op):
                        self.facts.learn(condition)
                yield
        finally:
            self.assumed = outer

    def assume_counts(self) -> None:
        """From here on, the factors of sizes and of loops' counts are taken not to be negative."""
        for count in self.counts:
            terms = [(m, c) for m, c in self.plain(count).items() if m]
            if all(c > 0 for _, c in terms) and (len(terms) == 1 or () not in self.plain(count)):
                for rank in (rank for monomial, _ in terms for rank in monomial):
                    self._not_negative(self.symbol(rank))

    def _not_negative(self, symbol: Expr) -> None:
        if self.facts.interval(symbol)[1] > 0:
            self.facts.symbols.narrow(self.facts.symbols.rank(symbol), 0, INDEX.highest)

    # --- C's operators ---

    def truth(self, value: Expr) -> Expr:
        match value:
            case Op("select", (condition, Const(1), Const(0))):
                return condition
            case Op("select", (condition, Const(0), Const(1))):
                return make.negate(condition)
        return self.compare("!=", value, make.ZERO)

    def compare(self, operator: str, left: Expr, right: Expr) -> Expr:
        if operator in (">", ">="):
            operator, left, right = operator.replace(">", "<"), right, left
        name = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne"}[operator]
        gap = poly.value_of(poly.minus(self.plain(left), self.plain(right)))
        return make.op(name, *((left, right) if gap is None else (make.const(gap), make.ZERO)))

    def arithmetic(self, operator: str, left: Expr, right: Expr, type: Type) -> Expr:
        if operator in "+-*":
            return make.op({"+": "add", "-": "sub", "*": "mul"}[operator], left, right)
        first, second = self.value(left), self.value(right)
        if operator in ("<<", ">>") and second is not None and 0 <= second < 62:
            return make.op("mul" if operator == "<<" else "floordiv", left, make.const(2**second))
        if operator in "/%" and second != 0:
            if self._seems_natural(left):
                return make.op("floordiv" if operator == "/" else "mod", left, right)
            if first is not None and second is not None:
                whole = abs(first) // abs(second) * (1 if first * second > 0 else -1)
                return make.const(whole if operator == "/" else first - whole * second)
        if operator in "&|^":
            return make.op({"&": "and", "|": "or", "^": "xor"}[operator], left, right)
        result = self.apply(operator, 0, (left, right), type)
        if operator == "%" and second:
            self.facts.bound(result, 1 - abs(second), abs(second) - 1)
        return result

    def _seems_natural(self, value: Expr) -> bool:
        """C rounds quotients to zero, which is downwards unless something was subtracted."""
        terms = self.plain(value)
        return all(c > 0 for c in terms.values()) or self.facts.proves_nonnegative(terms)

    def converted(self, value: Expr, type: Type) -> Expr:
        """As an integer of this type."""
        if type.spelling.endswith(("bool", "_Bool")):
            return make.select(self.truth(value), make.ONE, make.ZERO)
        bits = 8 * type.size
        low, high = (
            (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if type.is_signed else (0, 2**bits - 1)
        )
        if (known := self.value(value)) is not None:
            wrapped = (known - low) % 2**bits + low
            if wrapped <= INDEX.highest:
                return value if wrapped == known else make.const(wrapped)
        elif (
            bits >= 32
            or low <= self.facts.interval(value)[0] <= self.facts.interval(value)[1] <= high
        ):
            return value
        return self.apply("converted", 0, (value, make.const(high % 2**63)), type)
