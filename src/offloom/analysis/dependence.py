"""Whether two iterations of a loop may touch one element, with at least one of them writing it.

Three tests are tried in turn: subscripts that are linear in the loop's index alone; ranges, which
also separate flat subscripts such as `i * n + j`; and isl, which is exact for affine subscripts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, enter
from offloom.analysis.aliasing import Aliases, bindings, with_sources
from offloom.analysis.facts import Facts
from offloom.analysis.integer_sets import is_unsatisfiable
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Expr, Loop, Variable
from offloom.ir.traverse import assigned_in, clone, defined_in, variables, walk
from offloom.support.remarks import Refusal, quoted

_MOST_HARD_PAIRS = 300
"""Beyond this many pairs that need the slower tests, a loop is taken to carry a dependence."""

Linear = tuple[int, Polynomial]
"""factor * index + rest, where the rest is the same in every iteration."""


class Dependences:
    """Of one loop. `facts` must hold just before it."""

    def __init__(self, loop: Loop, facts: Facts, aliases: Aliases) -> None:
        self.loop, self.facts, self.aliases = loop, facts, aliases
        self.inner = defined_in(loop.body)
        self.varying: set[Variable] = self.inner | assigned_in(loop.body) | {loop.index}
        self._hard_pairs = 0
        self._linear: dict[Expr, Linear | None] = {}
        self._all = list(accesses_in(loop.body))
        borrowed = {v for stmt in walk(loop.body) for v, sources in bindings(stmt) if sources}
        private = {
            array
            for array in {access.array for access in self._all} & self.inner
            if array not in borrowed or with_sources([array], loop.body) <= self.inner
        }
        self.accesses = [access for access in self._all if access.array not in private]
        """Those of memory that outlives an iteration."""
        facts.define_all([loop])

    def by_array(self) -> dict[ArrayVar, list[Access]]:
        groups = defaultdict(list)
        for access in self.accesses:
            groups[access.array].append(access)
        return groups

    def is_invariant(self, value: Polynomial) -> bool:
        symbols = (self.facts.symbols.table[rank] for rank in poly.unknowns(value))
        return all(not s.loads and self.varying.isdisjoint(s.variables) for s in symbols)

    def linear(self, index: Expr) -> Linear | None:
        if index not in self._linear:
            symbols = self.facts.symbols
            factor, rest = poly.split(symbols.polynomial(index), symbols.rank(self.loop.index))
            size = poly.value_of(factor)
            self._linear[index] = (
                (size, rest) if size is not None and self.is_invariant(rest) else None
            )
        return self._linear[index]

    def own_axis(self, accesses: Sequence[Access]) -> int | None:
        """An axis on which all have one subscript, which differs in every iteration."""
        for axis, index in enumerate(accesses[0].indices):
            form = self.linear(index)
            if form and form[0] and all(self.linear(a.indices[axis]) == form for a in accesses):
                return axis
        return None

    def between(
        self, first: Sequence[Access], second: Sequence[Access], reversed_inner: bool = False
    ) -> Refusal | None:
        """A dependence, in different iterations, between accesses to two arrays or to one.

        With `reversed_inner`, only one that runs backwards in the loop that is this loop's body.
        """
        array, other = first[0].array, second[0].array
        if not self.aliases.may_touch(array, other):
            return None
        pairs = _conflicting(first, second)
        if self.aliases.may_share(array, other) or array in self.varying:
            reason = "{} writes memory that {} may also use, under another name or index"
            return next((_refusal(reason, *pair) for pair in pairs), None)
        if self.own_axis([*first, *second]) is not None:
            return None
        for write, use in pairs:
            found = self._by_subscripts(write, use)
            if found is None or (
                (reversed_inner or not found.certain) and self._apart(write, use, reversed_inner)
            ):
                continue
            return found
        return None

    def _by_subscripts(self, write: Access, use: Access) -> Refusal | None:
        distances, exact = set(), not write.path and not use.path
        for mine, theirs in zip(write.indices, use.indices, strict=True):
            a, b = self.linear(mine), self.linear(theirs)
            gap = poly.value_of(poly.minus(a[1], b[1])) if a and b and a[0] == b[0] else None
            if a is None or gap is None:
                exact = False
            elif gap % a[0] if a[0] else gap:
                return None
            elif a[0]:
                distances.add(gap // a[0])
        if 0 in distances or len(distances) > 1:
            return None
        if distances:
            gap = abs(min(distances))
            exact = (
                exact and self.facts.interval(make.sub(self.loop.stop, self.loop.start))[1] > gap
            )
            reason = f"{{}} writes an element that {{}} uses {gap} iteration{'s' * (gap > 1)} away"
            return _refusal(reason, write, use, exact and gap == 1)
        if write.stmt is use.stmt:
            return _refusal("{} may write one element in several iterations", write, use, exact)
        return _refusal("{} may write what {} uses in another iteration", write, use, exact)

    def distance(self, write: Access, use: Access) -> int | None:
        """How many iterations after the use the same element is written, if that is a constant."""
        if (
            write.array is not use.array
            or write.array in self.varying
            or self.aliases.may_share(write.array, use.array)
        ):
            return None
        for mine, theirs in zip(write.indices, use.indices, strict=True):
            a, b = self.linear(mine), self.linear(theirs)
            if (
                a
                and b
                and a[0] == b[0] != 0
                and (gap := poly.value_of(poly.minus(b[1], a[1]))) is not None
            ):
                return gap // a[0]
        return None

    def follows_index(self, access: Access) -> bool:
        """Whether the elements reached, as far as can be analysed, depend on the loop's index."""
        symbols = self.facts.symbols
        exprs = list(access.indices)
        for step in access.path:
            if isinstance(step, Loop):
                exprs += (step.start, step.stop)
        ranks = set().union(*(poly.unknowns(symbols.polynomial(expr)) for expr in exprs))
        return any(self.loop.index in symbols.table[rank].variables for rank in ranks)

    @cached_property
    def _later(self) -> tuple[Loop, dict[int, Access]]:
        """A second copy of the loop, to stand for a later iteration."""
        (twin,) = clone((self.loop,))
        assert isinstance(twin, Loop)
        self.facts.define_all([twin])
        return twin, dict(zip(map(id, self._all), accesses_in(twin.body), strict=True))

    def _apart(self, write: Access, use: Access, reversed_inner: bool) -> bool:
        self._hard_pairs += 1
        if self._hard_pairs > _MOST_HARD_PAIRS or not (
            reversed_inner or self.follows_index(write) or self.follows_index(use)
        ):
            return False
        # A variable that the loop carries would stand for one value in both iterations.
        if (self.varying - self.inner - {self.loop.index}) & {
            *variables(*write.indices, *use.indices)
        }:
            return False
        twin, later = self._later
        orders = [(write, use)] if write is use else [(write, use), (use, write)]
        for earlier, other in orders:
            with self.facts.scope():
                self.facts.forget()
                enter(self.facts, (self.loop, *earlier.path, twin, *later[id(other)].path))
                self.facts.learn(make.less(self.loop.index, twin.index))
                if reversed_inner:
                    mine, theirs = self.loop.body[-1], twin.body[-1]
                    assert isinstance(mine, Loop) and isinstance(theirs, Loop)
                    self.facts.learn(make.less(theirs.index, mine.index))
                if not self._differ(earlier.indices, later[id(other)].indices):
                    return False
        return True

    def _differ(self, first: Sequence[Expr], second: Sequence[Expr]) -> bool:
        pairs = list(zip(first, second, strict=True))
        if any(self.facts.proves(make.op("ne", *pair)) for pair in pairs):
            return True
        gaps = [self.facts.symbols.polynomial(make.sub(*pair)) for pair in pairs]
        if len(gaps) == 1 and all(abs(c) == 1 for monomial, c in gaps[0].items() if monomial):
            return False  # Ranges are nearly exact for one subscript with unit factors.
        meeting = [poly.scaled(gap, sign) for gap in gaps for sign in (1, -1)]
        return is_unsatisfiable(meeting + self.facts.bearing_on(meeting))

    def never_touches(self, fixed: Access, other: Access) -> bool:
        """Whether no iteration's `other` is the element `fixed`, whose subscripts are invariant."""
        if fixed.array is not other.array or self.aliases.may_share(fixed.array, fixed.array):
            return not self.aliases.may_touch(fixed.array, other.array)
        with self.facts.scope():
            self.facts.forget()
            enter(self.facts, (self.loop, *other.path))
            pairs = zip(fixed.indices, other.indices, strict=True)
            return any(self.facts.proves(make.op("ne", *pair)) for pair in pairs)


def _conflicting(
    first: Sequence[Access], second: Sequence[Access]
) -> Iterator[tuple[Access, Access]]:
    """Pairs of a write and another use. Reads come first, because they explain more."""
    for mine, theirs in ((first, second), (second, first))[: 1 + (first is not second)]:
        writes = _distinct(access for access in mine if access.writes)
        yield from product(
            writes, sorted(_distinct(theirs), key=lambda a: a.writes) if writes else ()
        )


def _distinct(accesses: Iterable[Access]) -> list[Access]:
    return list({access[:4]: access for access in accesses}.values())


def _refusal(reason: str, write: Access, use: Access, certain: bool = False) -> Refusal:
    spans = write.stmt.span, use.stmt.span
    other = "it" if spans[0].line == spans[1].line else quoted(spans[1])
    return Refusal(spans[0], reason.format(quoted(spans[0]), other), certain)
