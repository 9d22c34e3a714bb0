"""Loops in which each iteration keeps to its own row of an array, as `starts[i]:starts[i + 1]`.

That the rows do not overlap is a fact about data, so it is tested just before the loop. The twin
that then runs takes it for granted; otherwise the original does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import Any, NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, enter
from offloom.analysis.aliasing import written_in
from offloom.analysis.context import descend, in_order
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.symbols import Symbol
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Body,
    Check,
    Expr,
    Extent,
    If,
    Let,
    Load,
    Loop,
    Op,
    Stmt,
    Var,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    bodies,
    clone,
    is_stable,
    nodes_in,
    replacing,
    rewrite,
    rewrite_operands,
    substitute,
    walk,
)
from offloom.ir.types import INDEX
from offloom.support.boundary import LARGEST_EXTENT

_MOST_BOUNDS = 4


class Rows(NamedTuple):
    """Where an iteration's row lies."""

    start: Load
    other: Load
    """Its end, or its length."""
    is_length: bool
    limit: int
    """No row ends after this, so that arithmetic in the type of its bounds does not wrap."""

    def bounds(self, values: dict[Any, Any]) -> list[Expr]:
        return [make.cast(rewrite(load, replacing(values)), INDEX) for load in self[:2]]

    def ends(self, values: dict[Any, Any]) -> tuple[Expr, Expr]:
        start, other = self.bounds(values)
        return start, make.add(start, other) if self.is_length else other

    def are_consecutive(self, index: Var, facts: Facts) -> bool:
        """Whether each starts where the one before it ends."""
        following = rewrite(self.start, replacing({index: make.add(index, ONE)}))
        pairs = zip(following.indices, self.other.indices, strict=False)
        return (
            not self.is_length
            and following.array is self.other.array
            and all(facts.proves(make.equal(*pair)) for pair in pairs)
        )


class Twin(NamedTuple):
    loop: Loop
    rows: Rows
    extents: list[Extent]
    """It takes the rows to end within these."""


def has_rows(body: Body) -> bool:
    """Whether arrays say both how long a loop is and where something is written."""
    loads = {load for load in nodes_in(body) if isinstance(load, Load) and load.type.is_integer}
    sources = _Sources(body if loads else (), loads)
    return bool(sources.lengths) and any(
        access.writes and sources.of(*access.indices) for access in accesses_in(body)
    )


def twin_with_own_rows(dependences: Dependences, arrays: Sequence[ArrayVar]) -> Twin | None:
    """A copy of the loop for rows that do not overlap, if those keep any of the arrays apart."""
    spellings = _by_row(dependences)
    loop = replace(dependences.loop, body=substitute(dependences.loop.body, spellings))
    sources = _Sources(loop.body, set(spellings.values()))
    writes = [a for a in accesses_in(loop.body) if a.writes and a.array in arrays]
    bounds = (*sources.of(*(index for a in writes for index in a.indices)), *sources.lengths)
    for rows in _guesses(list(dict.fromkeys(bounds))[:_MOST_BOUNDS], dependences):
        extents = [
            Extent(access.array, axis)
            for access in accesses_in(loop.body)
            for axis, index in enumerate(access.indices)
            if access.array not in dependences.varying and {*rows[:2]} & {*sources.of(index)}
        ]
        if not any(extent.array in arrays for extent in extents):
            continue
        twin = _twin(loop, rows, list(dict.fromkeys(extents)), dependences.facts)
        if apart := tuple(a for a in arrays if any(own.array is a for own in twin.extents)):
            return twin._replace(loop=replace(twin.loop, apart=apart))
    return None


def _by_row(dependences: Dependences) -> dict[Any, Load]:
    """The integers that the index alone picks from unchanging arrays, each spelt in one way."""
    loop, symbols = dependences.loop, dependences.facts.symbols
    written, found = written_in(loop.body), {}
    for load in nodes_in(loop.body):
        if not isinstance(load, Load) or not load.type.is_integer:
            continue
        if load.array in dependences.varying or any(
            dependences.aliases.may_touch(load.array, array) for array in written
        ):
            continue
        forms = [form for form in map(dependences.linear, load.indices) if form]
        if sorted(factor for factor, _ in forms) == [0] * (len(load.indices) - 1) + [1]:
            indices = (
                make.add(loop.index if factor else ZERO, symbols.expression(rest))
                for factor, rest in forms
            )
            found[load] = Load(load.array, tuple(indices))
    return found


class _Sources:
    """Which of the loads each integer is worked out from, with no further look-up."""

    def __init__(self, body: Body, loads: set[Load]) -> None:
        self._of: dict[Any, list[Load]] = {load: [load] for load in loads}
        self.lengths: list[Load] = []
        """Those on which the bounds of loops rest."""
        for stmt in walk(body):
            if isinstance(stmt, Let) and isinstance(stmt.value, Expr):
                self._of[stmt.variable] = self.of(stmt.value)
            elif isinstance(stmt, Loop):
                self._of[stmt.index] = self.of(stmt.start)
                self.lengths += self.of(stmt.start, stmt.stop)

    def of(self, *values: Expr) -> list[Load]:
        parts = list(values)
        for part in parts:
            parts += part.args if isinstance(part, Op) else ()
        leaves = (part for part in parts if not isinstance(part, Op))
        return list(dict.fromkeys(load for part in leaves for load in self._of.get(part, ())))


def _guesses(bounds: list[Load], dependences: Dependences) -> Iterator[Rows]:
    pairs = (
        Rows(start, other, is_length, min(start.type.highest, other.type.highest, LARGEST_EXTENT))
        for is_length in (False, True)
        for start, other in permutations(bounds, 2)
    )
    index, facts = dependences.loop.index, dependences.facts
    for rows in sorted(pairs, key=lambda own: not own.are_consecutive(index, facts)):
        yield rows
        if rows.limit < LARGEST_EXTENT:
            yield rows._replace(limit=rows.limit // 2)


def _twin(loop: Loop, rows: Rows, extents: list[Extent], facts: Facts) -> Twin:
    """Keeps those of the extents along which every access is within the row."""
    held: dict[Any, Any] = {load: Var("bound", load.type) for load in rows[:2]}
    lets = tuple(Let(variable, load, loop.span) for load, variable in held.items())
    (twin,) = clone((replace(loop, body=substitute(loop.body, held)),))
    assert isinstance(twin, Loop)
    start, stop = rows.ends(held)
    with facts.scope():
        facts.forget()
        facts.count(twin.index, twin.start, twin.stop)
        for variable in held.values():
            facts.bound(variable, 0, rows.limit)
        for pair in ((start, stop), *product((start, stop), extents)):
            facts.learn(make.at_most(*pair))
        body = _settled(twin.body, facts)
        accesses = list(accesses_in(body))

        def is_within(access: Access, axis: int) -> bool:
            with facts.scope():
                enter(facts, access.path)
                # A wrong guess, such as rows from their ends to their starts, empties the loops.
                inner = (step for step in access.path if isinstance(step, Loop))
                return facts.proves(make.within(access.indices[axis], start, stop)) and not any(
                    _is_empty(own, facts) for own in inner
                )

        kept = [
            extent
            for extent in extents
            if (own := [a for a in accesses if a.array is extent.array])
            and all(is_within(access, extent.axis) for access in own)
        ]
    if kept and kept != extents:
        return _twin(loop, rows, kept, facts)
    opening = substitute(lets, {loop.index: twin.index})
    return Twin(replace(twin, body=(*opening, *body)), rows, kept)


def _is_empty(loop: Loop, facts: Facts) -> bool:
    return facts.proves(make.at_most(loop.stop, loop.start))


def _with_plain_stop(loop: Loop, facts: Facts) -> Loop:
    """A loop from 0 to `max(n, 0)` may as well run to `n`, which says more about its index."""
    symbols = facts.symbols
    stop = symbols.polynomial(loop.stop)
    if loop.start != ZERO or stop != poly.unknown(rank := poly.highest(stop)):
        return loop
    match symbols.table[rank]:
        case Symbol(expr=Op("max") as whole, operands=(count, least)) if not least:
            if is_stable(whole) and all(abs(n) <= INDEX.highest for n in symbols.interval(count)):
                return replace(loop, stop=symbols.expression(count))
    return loop


def _settled(body: Body, facts: Facts) -> Body:
    """Without the tests, wraps and clamps that the facts decide."""

    def decided(condition: Expr) -> Expr:
        if facts.proves(condition):
            return make.TRUE
        return make.FALSE if facts.proves(make.negate(condition)) else condition

    def rule(node: Any) -> Any:
        match node:
            case Op("select", (condition, then, otherwise)):
                return make.select(decided(condition), then, otherwise)
            case Op("min" | "max" as name, (left, right), type) if type.is_integer:
                for low, high in ((left, right), (right, left)):
                    if facts.proves(make.at_most(low, high)):
                        return low if name == "min" else high
        return node

    def settled() -> Iterator[Stmt]:
        for original in body:
            stmt = rewrite_operands(original, rule)
            stmt = _with_plain_stop(stmt, facts) if isinstance(stmt, Loop) else stmt
            if isinstance(stmt, If) and (known := decided(stmt.condition)) != stmt.condition:
                yield from _settled(stmt.then if known == make.TRUE else stmt.otherwise, facts)
            elif bodies(stmt):
                yield descend(stmt, facts, lambda inner: _settled(inner, facts))
            elif not (isinstance(stmt, Check) and facts.proves(stmt.condition)):
                yield stmt

    return tuple(in_order(settled(), facts))


def inspection(twin: Twin, loop: Loop, facts: Facts, code: Sketch) -> Expr:
    """Whether the twin may run in place of the loop."""
    rows, last = twin.rows, make.sub(loop.stop, ONE)
    exist = (
        make.within(rewrite(index, replacing({loop.index: at})), ZERO, Extent(load.array, axis))
        for load in (rows.start, rows.other)
        for axis, index in enumerate(load.indices)
        for at in (loop.start, last)
    )
    overlap = code.mutable("overlap", make.TRUE)
    with code.when(make.all_of(*exist)):
        limit: Expr = const(rows.limit)
        for extent in twin.extents:
            limit = make.op("min", limit, extent)
        limit = code.let("limit", limit)
        code.assign(overlap, make.FALSE)
        with code.loop("row", loop.start, loop.stop) as row:
            start, stop = (code.let("end", end) for end in rows.ends({loop.index: row}))
            pairs = [(ZERO, start), (start, stop), (stop, limit)]
            if rows.is_length:  # The sum may have wrapped.
                pairs += ((bound, limit) for bound in rows.bounds({loop.index: row}))
            fits = make.all_of(*(make.at_most(*pair) for pair in pairs))
            code.assign(overlap, make.any_of(overlap, make.negate(fits)))
        if not rows.are_consecutive(loop.index, facts):
            with code.loop("row", loop.start, last) as row:
                _, stop = rows.ends({loop.index: row})
                start, _ = rows.ends({loop.index: make.add(row, ONE)})
                code.assign(overlap, make.any_of(overlap, make.less(start, stop)))
    return make.negate(overlap)
