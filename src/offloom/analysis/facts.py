"""Range analysis: what is known about integers at one point of a function.

To prove that a polynomial is not negative, its highest symbol is replaced by one of that symbol's
bounds, until plain intervals settle it. The search is sound and incomplete.

Given sample arguments, a proof may also stop at a claim about parameters alone that is true of the
samples. The claim becomes a guard, which the function tests once on entry.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from offloom.analysis import polynomial as poly
from offloom.analysis.polynomial import Interval, Polynomial
from offloom.analysis.symbols import FIRST_LOCAL, Symbols
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Check,
    Const,
    Expr,
    Extent,
    Function,
    Let,
    Loop,
    Op,
    Stmt,
    Var,
    Variable,
    View,
)
from offloom.ir.traverse import assigned_in, bodies, is_stable, nodes, rewrite, walk
from offloom.ir.types import BOOL, INDEX, WIDE

_STEPS_PER_PROOF = 60
_BOUNDS_TRIED = 8

Claims = list[Polynomial]
"""Polynomials that a proof takes to be at least zero."""
Granter = Callable[[Polynomial], Claims | None]
"""Says whether a proof may stop at this polynomial, and on which claims."""


@dataclass
class _Fact:
    """factor * symbol + rest is at least zero, where the symbol is the highest in it."""

    factor: int
    rest: Polynomial
    alive: bool = True


class Facts:
    def __init__(self, speculate: bool = False) -> None:
        self.guards: list[Expr] = []
        self.was_refused = False
        """Whether a guard was wanted that is not true of the samples."""
        self.has_pins = False
        self.symbols = Symbols(on_wrap=self._assume_modest)
        self._speculate = speculate
        self.samples: dict[Expr, Const] = {}
        self._conditions: dict[Expr, Expr] = {}
        self._scoped: dict[int, list[_Fact]] = defaultdict(list)
        self._trail: list[int] = []
        self._fragile: dict[Variable, list[_Fact]] = defaultdict(list)
        self._steps = 0

    @classmethod
    def at_entry(cls, function: Function, samples: Mapping[Expr, Const] | None = None) -> Facts:
        """With samples, `guards` collects those that the function is still to get."""
        facts = cls(speculate=bool(samples))
        facts.samples.update(samples or {})
        facts.symbols.parameters.update(function.parameters)
        for guard in function.guards:
            facts._adopt(guard)
        return facts

    # --- Telling ---

    def declare(self, parameter: Variable, sample: int | Sequence[int] | None) -> None:
        self.symbols.parameters.add(parameter)
        if isinstance(parameter, ArrayVar) and isinstance(sample, Sequence):
            for axis, extent in enumerate(sample):
                self.samples[Extent(parameter, axis)] = make.const(extent)
        elif isinstance(parameter, Var) and isinstance(sample, int):
            self.samples[parameter] = make.const(sample, parameter.type)

    def define(self, variable: Var | Extent, value: Expr) -> None:
        if value.type is BOOL:
            if is_stable(value):
                self._conditions[variable] = value
        elif value.type.is_integer:
            self.symbols.definitions[variable] = value
            if value.type is INDEX and not is_stable(value):
                self._inherit(variable, value)

    def _inherit(self, copy: Var | Extent, value: Expr) -> None:
        """A snapshot of a mutable variable plus an offset keeps what is now known of it."""
        symbols = self.symbols
        rank = poly.highest(polynomial := symbols.polynomial(value))
        factor, offset = poly.split(polynomial, rank)
        if poly.value_of(factor) != 1 or not isinstance(symbols.table[rank].expr, Var):
            return
        old = poly.minus(symbols.polynomial(copy), offset)
        alive = (
            poly.plus(f.rest, poly.unknown(rank), f.factor) for f in self._scoped[rank] if f.alive
        )
        for claim in [*symbols.table[rank].axioms, *alive][-_BOUNDS_TRIED:]:
            self.learn_nonnegative(poly.replaced(claim, rank, old))

    def bound(self, variable: Var, low: int, high: int) -> None:
        """The variable stays in this range for all its life."""
        self.symbols.narrow(self.symbols.rank(variable), low, high)

    def always(self, comparison: Expr) -> None:
        """It holds for the whole life of the mutable variable in it."""
        for claim in (self._claims(comparison) if isinstance(comparison, Op) else None) or ():
            self._record(claim)

    def count(self, index: Var, start: Expr, stop: Expr) -> None:
        """Enters a loop."""
        self.bound(index, self.interval(start)[0], self.interval(stop)[1] - 1)
        for bound, condition in (
            (start, make.at_most(start, index)),
            (stop, make.less(index, stop)),
        ):
            if is_stable(bound):
                self.learn(condition)
        if is_stable(start) and is_stable(stop):
            self.learn(make.less(start, stop))

    def learn(self, condition: Expr) -> None:
        match self._conditions.get(condition, condition):
            case Op("and", (left, right)):
                self.learn(left)
                self.learn(right)
            case Op("not", (inner,)):
                for opposite in self._opposites(inner):
                    self.learn(opposite)
            case Op("ne", (left, right)) if left.type.is_integer:
                if self.proves(make.at_most(left, right)):
                    self.learn(make.less(left, right))
                elif self.proves(make.at_most(right, left)):
                    self.learn(make.less(right, left))
            case Op("lt" | "le" | "eq") as comparison:
                for claim in self._claims(comparison) or ():
                    self.learn_nonnegative(claim)

    def learn_nonnegative(self, claim: Polynomial) -> None:
        rank = poly.highest(claim)
        symbols = [self.symbols.table[r] for r in poly.unknowns(claim)]
        if not symbols or any(symbol.loads for symbol in symbols):
            return
        if fact := _as_fact(claim, rank):
            self._scoped[rank].append(fact)
            self._trail.append(rank)
            for variable in (v for symbol in symbols for v in symbol.variables if v.mutable):
                self._fragile[variable].append(fact)

    def forget(self, variable: Variable | None = None) -> None:
        """Drops what was learnt of a variable that changes, or of all that can."""
        for changed in list(self._fragile) if variable is None else [variable]:
            for fact in self._fragile.pop(changed, ()):
                fact.alive = False

    def step_over(self, stmt: Stmt) -> None:
        """Takes in what a statement establishes, and drops what it may make untrue."""
        match stmt:
            case Let(Var(mutable=False) as variable, value):
                assert value is not None and not isinstance(value, ArrayVar | Alloc | View)
                self.define(variable, value)
            case Let(ArrayVar(mutable=False) as array, Alloc(shape=shape) | View(shape=shape)):
                for axis, extent in enumerate(shape):
                    self.define(Extent(array, axis), extent)
            case Assign():
                self.forget(stmt.variable)
            case Check(deferrable=False):
                self.learn(stmt.condition)
            case _ if self._fragile and bodies(stmt):
                for changed in assigned_in([stmt]):
                    self.forget(changed)

    def define_all(self, body: Iterable[Stmt]) -> None:
        """Takes in what the variables that are introduced at any depth stand for."""
        with self.scope():
            for stmt in walk(body):
                if isinstance(stmt, Loop):
                    self.count(stmt.index, stmt.start, stmt.stop)
                elif isinstance(stmt, Let):
                    self.step_over(stmt)

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._trail)
        try:
            yield
        finally:
            while len(self._trail) > mark:
                self._scoped[self._trail.pop()].pop()

    # --- Asking ---

    def interval(self, value: Expr) -> Interval:
        low, high = self.symbols.interval(self.symbols.polynomial(value))
        return max(low, value.type.lowest), min(high, value.type.highest)

    def simplify(self, value: Expr) -> Expr:
        if isinstance(value, Const):
            return value
        simple = self.symbols.expression(self.symbols.polynomial(value), value.type)
        return simple if len(nodes(simple)) <= len(nodes(value)) else value

    def proves(self, condition: Expr) -> bool:
        return self.derive(condition, None) is not None

    def proves_nonnegative(self, claim: Polynomial) -> bool:
        self._steps = _STEPS_PER_PROOF
        return self._nonnegative(claim, None) is not None

    def expects(self, condition: Expr) -> bool:
        """Like `proves`, but adds guards if that is what it takes."""
        if self.proves(condition):
            return True
        claims = self.derive(condition, self._true_of_samples) if self._speculate else None
        if claims is None:
            return False
        for claim in claims:
            if not self.proves_globally(claim):
                opposite = poly.scaled(claim, -1)
                self._guard("eq" if opposite in claims else "le", claim)
        return True

    def pinned(self, value: Expr, most: int | None) -> Expr:
        """As a constant, behind a guard, if the parameters decide it.

        With `most`, that is a speculation, and only for values up to it.
        """
        sample = self.sample(self.symbols.polynomial(value))
        if sample is None or isinstance(self.simplify(value), Const):
            return self.simplify(value)
        if most is not None and not (self._speculate and sample <= most):
            return value
        self.has_pins = True
        self.guards.append(guard := make.equal(self.simplify(value), make.const(sample)))
        self._adopt(guard)
        return make.const(sample)

    def proves_globally(self, claim: Polynomial) -> bool:
        scoped, self._scoped = self._scoped, defaultdict(list)
        try:
            return self.proves_nonnegative(claim)
        finally:
            self._scoped = scoped

    def derive(self, condition: Expr, grant: Granter | None) -> Claims | None:
        """The claims on which the condition holds, or None if no proof was found."""
        match self._conditions.get(condition, condition):
            case Const(value):
                return [] if value else None
            case Op("and", parts):
                return _all(self.derive(part, grant) for part in parts)
            case Op("or", parts):
                return _first(self.derive(part, grant) for part in parts)
            case Op("not", (inner,)) if opposites := self._opposites(inner):
                return _all(self.derive(opposite, grant) for opposite in opposites)
            case Op("ne", (left, right)) if left.type.is_integer:
                sides = (make.less(right, left), make.less(left, right))
                return _first(self.derive(side, grant) for side in sides)
            case Op() as comparison if (claims := self._claims(comparison)) is not None:
                self._steps = _STEPS_PER_PROOF
                return _all(self._nonnegative(claim, grant) for claim in claims)
        return None

    def bearing_on(self, claims: Claims) -> Claims:
        """What is known of the symbols in the claims, and of the symbols in that, and so on."""
        known: Claims = []
        pending, seen = set().union(*map(poly.unknowns, claims)), set()
        pending |= set(self._trail[-_BOUNDS_TRIED:])
        while pending:
            seen.add(rank := pending.pop())
            symbol, me = self.symbols.table[rank], poly.unknown(rank)
            own = [poly.plus(f.rest, me, f.factor) for f in self._scoped[rank] if f.alive]
            low, high = symbol.range
            own += [poly.minus(me, {}, -low)] if low > -(2**31) else []
            own += [poly.minus({}, me, high)] if high < 2**31 else []
            own += symbol.axioms + self.symbols.congruence(rank)
            known += own
            pending |= set().union(*map(poly.unknowns, own)) - seen
        return known

    def as_condition(self, claim: Polynomial, name: str = "le") -> Expr | None:
        """An expression that tests the claim without overflowing, if there is one."""
        left = {m: -c for m, c in claim.items() if c < 0}
        right = {m: c for m, c in claim.items() if c > 0}
        reach = max(abs(end) for side in (left, right) for end in self.symbols.interval(side))
        if reach > WIDE.highest:
            return None
        type = INDEX if reach <= INDEX.highest else WIDE
        return make.op(name, *(self.symbols.expression(side, type) for side in (left, right)))

    # --- Proving ---

    def _opposites(self, condition: Expr) -> list[Expr]:
        """Conditions that all hold exactly when this one does not; none if that is no simpler."""
        match known := self._conditions.get(condition, condition):
            case Op("or", parts):
                return [make.negate(part) for part in parts]
            case Op("lt" | "le" | "eq" | "ne" | "not", args) if not args[0].type.is_float:
                return [make.negate(known)]
        return []

    def _claims(self, comparison: Op) -> Claims | None:
        if len(comparison.args) != 2 or not comparison.args[0].type.is_integer:
            return None
        left, right = map(self.symbols.polynomial, comparison.args)
        match comparison.name:
            case "le" | "lt":
                return [poly.minus(right, left, -(comparison.name == "lt"))]
            case "eq":
                return [poly.minus(right, left), poly.minus(left, right)]
            case "add_fits" | "sub_fits":
                result = poly.plus(left, right, 1 if comparison.name == "add_fits" else -1)
            case "mul_fits":
                result = poly.times(left, right)
            case _:
                return None
        return [poly.minus({}, result, INDEX.highest), poly.minus(result, {}, -INDEX.lowest)]

    def _nonnegative(self, claim: Polynomial, grant: Granter | None) -> Claims | None:
        low, high = self.symbols.interval(claim)
        if low >= 0:
            return []
        self._steps -= 1
        if high < 0 or self._steps < 0:
            return None
        if grant:
            if poly.highest(claim) < FIRST_LOCAL and self._nonnegative(claim, None) is not None:
                return []
            if (granted := grant(claim)) is not None:
                return granted
        rank = poly.highest(claim)
        if rank in self.symbols.equal:
            return self._nonnegative(poly.replaced(claim, rank, self.symbols.equal[rank]), grant)
        factor, rest = poly.split(claim, rank)
        for sign in (1, -1):
            signed = self._nonnegative(poly.scaled(factor, sign), grant)
            if signed is not None:
                found = _first(self._eliminate(rank, factor, rest, sign, grant))
                return None if found is None else signed + found
        return None

    def _eliminate(
        self, rank: int, factor: Polynomial, rest: Polynomial, sign: int, grant: Granter | None
    ) -> Iterator[Claims | None]:
        """Tries factor * symbol + rest at each lower (sign 1) or upper bound of the symbol."""
        symbol = self.symbols.table[rank]

        def at(value: Polynomial) -> Claims | None:
            return self._nonnegative(poly.plus(rest, poly.times(factor, value)), grant)

        axioms = (_as_fact(axiom, rank) for axiom in symbol.axioms[-_BOUNDS_TRIED:])
        for fact in (*self._scoped[rank][: -_BOUNDS_TRIED - 1 : -1], *axioms):
            if fact and fact.alive and fact.factor * sign > 0:
                size = abs(fact.factor)
                bound = poly.plus(poly.scaled(rest, size), poly.times(factor, fact.rest), -sign)
                if size > 1:  # The claim is a whole number, so it is enough that it exceeds -1.
                    bound = poly.minus(bound, {}, size - 1)
                yield self._nonnegative(bound, grant)
        match symbol.expr, symbol.operands:
            case Op("min" | "max" as name), (_, _) as sides:
                combine = _all if (name == "min") == (sign > 0) else _first
                yield combine(at(side) for side in sides)
            case Op("select", (condition, _, _)), (_, then, otherwise):
                arms = ((condition, then), (make.negate(condition), otherwise))
                yield _all(self._given(holds, at, side) for holds, side in arms)
            case Op("mod" | "floordiv" as name), (dividend, divisor):
                needed, bound = (divisor, poly.minus(divisor, {}, -1))
                if name == "floordiv":
                    needed, bound = poly.minus(dividend, {}, 1), dividend
                premises = (poly.minus(needed, {}, -1), poly.minus(divisor, {}, -1))
                if (given := _all(self._nonnegative(p, grant) for p in premises)) is not None:
                    found = at({} if sign > 0 else bound)
                    yield None if found is None else given + found
        yield at(poly.constant(symbol.range[sign < 0]))

    def _given(
        self, condition: Expr, prove: Callable[[Polynomial], Claims | None], value: Polynomial
    ) -> Claims | None:
        steps = self._steps
        with self.scope():
            self.learn(condition)
            self._steps = steps
            return prove(value)

    # --- Speculating ---

    def sample(self, claim: Polynomial) -> int | None:
        def fold(node: Expr) -> Expr:
            if isinstance(node, Op) and node.name == "cast":
                return make.cast(node.args[0], node.type)
            if isinstance(node, Op) and node.args:
                return make.op(node.name, *node.args)
            return self.samples.get(node, node)

        if poly.highest(claim) >= FIRST_LOCAL:
            return None
        values = {
            rank: make.integer_of(rewrite(self.symbols.table[rank].expr, fold))
            for rank in poly.unknowns(claim)
        }
        known = {rank: (value, value) for rank, value in values.items() if value is not None}
        return poly.interval(claim, known.__getitem__)[0] if len(known) == len(values) else None

    def _true_of_samples(self, claim: Polynomial) -> Claims | None:
        value = self.sample(claim)
        if value is None or value < 0:
            self.was_refused |= value is not None
            return None
        if claim.get((), 0) > 2**52 or self.as_condition(claim) is None:
            # One pair of guards for each parameter serves all tests for overflow.
            self._assume_modest(claim)
            if self.symbols.interval(claim)[0] >= 0:
                return []
        return None if self.as_condition(claim) is None else [claim]

    def _assume_modest(self, value: Polynomial) -> None:
        for rank in poly.unknowns(value) if self._speculate else ():
            symbol, me = self.symbols.table[rank], poly.unknown(rank)
            limit = min(2**31, symbol.expr.type.highest // 2)
            sample = self.sample(me)
            if sample is not None and abs(sample) <= limit and symbol.expr.type.bits >= 32:
                if symbol.range[0] < -limit:
                    self._guard("le", poly.minus(me, {}, limit))
                if symbol.range[1] > limit:
                    self._guard("le", poly.minus({}, me, limit))

    def _guard(self, name: str, claim: Polynomial) -> None:
        condition = self.as_condition(claim, name)
        assert condition is not None
        self.guards.append(condition)
        self._adopt(condition)

    def _adopt(self, guard: Expr) -> None:
        for claim in (self._claims(guard) if isinstance(guard, Op) else None) or ():
            rank = poly.highest(claim)
            fact = _as_fact(claim, rank)
            if fact is None:
                continue
            symbol = self.symbols.table[rank]
            if isinstance(guard, Op) and guard.name == "eq" and abs(fact.factor) == 1:
                value = poly.scaled(fact.rest, -fact.factor)
                self.symbols.equate(rank, value)
                me = poly.unknown(rank)
                limits = (poly.minus(me, {}, -symbol.range[0]), poly.minus({}, me, symbol.range[1]))
                for known in (*symbol.axioms, *limits):
                    self._record(poly.replaced(known, rank, value))
                return
            self._record(claim)

    def _record(self, claim: Polynomial) -> None:
        """Keeps a claim for good."""
        rank = poly.highest(claim)
        fact = _as_fact(claim, rank)
        if fact is None:
            return
        offset = poly.value_of(fact.rest)
        if offset is None:
            if claim not in (axioms := self.symbols.table[rank].axioms):
                axioms.append(claim)
        elif fact.factor > 0:
            self.symbols.narrow(rank, -(offset // fact.factor), WIDE.highest)
        else:
            self.symbols.narrow(rank, WIDE.lowest, offset // -fact.factor)


def _as_fact(claim: Polynomial, rank: int) -> _Fact | None:
    factor, rest = poly.split(claim, rank)
    size = poly.value_of(factor)
    return _Fact(size, rest) if size else None


def _all(proofs: Iterator[Claims | None]) -> Claims | None:
    claims: Claims = []
    for proof in proofs:
        if proof is None:
            return None
        claims += proof
    return claims


def _first(proofs: Iterator[Claims | None]) -> Claims | None:
    return next((proof for proof in proofs if proof is not None), None)
