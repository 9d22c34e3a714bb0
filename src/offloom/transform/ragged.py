"""Loops over rows whose lengths are data, and the ways to share them out evenly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.reductions import COMPANION, ORDERED, identity
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Expr,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Reduction,
    Repeat,
    Stmt,
    Store,
    Swap,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    bodies,
    clone,
    contains,
    defined_in,
    has_loop,
    map_bodies,
    used_in,
    walk,
    with_less,
)
from offloom.ir.types import I64, INDEX
from offloom.transform.foresight import foreseen
from offloom.transform.segment import merging


class MergePath(NamedTuple):
    """Three loops that do the work of one, in this order."""

    measuring: Loop
    """A scan."""
    pieces: Loop
    finishing: Loop


@dataclass(frozen=True)
class Ragged:
    """A row's length is that of the first inner loop that its iteration comes to."""

    loop: Loop
    aliases: Aliases

    @property
    def inner(self) -> list[Loop]:
        return [own for own in outermost_loops(self.loop.body) if not own.fallback]

    @property
    def rows(self) -> Expr:
        return make.trips(self.loop.start, self.loop.stop)

    @property
    def may_reorder(self) -> bool:
        """Whether rows may be put off."""
        return all(operator not in (*ORDERED, COMPANION) for _, operator in self.loop.reductions)

    def length(self, code: Sketch, index: Expr, roughly: bool = False) -> Var:
        """`roughly`, it is negative for a row that ends before it starts, and may wrap."""
        length = code.mutable("length", ZERO)

        def measure(inner: Loop, end: Leave) -> Body:
            ends = (make.cast(bound, I64) for bound in (inner.stop, inner.start))
            trips = (
                make.cast(make.sub(*ends), INDEX)
                if roughly
                else make.trips(inner.start, inner.stop)
            )
            return Assign(length, ZERO if inner.fallback else trips, inner.span), end

        code.emit(*self.at(index, foreseen(self.loop.body, measure)))
        return length

    def at(self, index: Expr, body: Body | None = None) -> Body:
        """A copy of the body, or of another with the same index, for one row."""
        own, row = self.loop.body if body is None else body, Var("row", INDEX)
        return Let(row, index, self.loop.span), *clone(own, {self.loop.index: row})

    # --- Merge path ---

    @property
    def can_merge(self) -> bool:
        """Whether any piece of a row can run by itself, after what leads up to it."""
        inner, loop = self.inner, self.loop
        if _most_loops(loop.body) != 1 or not all(own.parallel for own in inner):
            return False
        before = _leading_up(loop.body)
        stored, touch = written_in(before), self.aliases.may_touch
        changed = written_in(loop.body) if loop.declared else written_in(tuple(inner)) | stored
        shared = {t for own in inner for t, _ in own.reductions if isinstance(t, ArrayVar)}
        return (
            not contains(before, Atomic | Swap)
            and not any(isinstance(v, ArrayVar) and v.mutable for v in defined_in(loop.body))
            and all(operator != COMPANION for own in inner for _, operator in own.reductions)
            and not any(isinstance(s, Block) and s.appends for s in walk(loop.body))
            and shared <= {target for target, _ in loop.reductions}
            and not any(
                touch(a.array, b) for a in accesses_in(before) if not a.writes for b in changed
            )
            and not any(touch(a.array, b) for a in accesses_in(tuple(inner)) for b in stored)
            and not _allocates(before)
        )

    def merge_path(self, parts: Expr, array: Callable[..., ArrayVar]) -> MergePath:
        """Lines up all rows' items, each row followed by one mark, and cuts that into equal parts.

        Part `p` leaves its share of row `r`'s reductions at `p + r`, which no other pair has.
        """
        loop, rows, span = self.loop, self.rows, self.loop.span
        ends = array("ends", INDEX, [make.add(rows, ONE)])
        targets = {t: None for own in self.inner for t, _ in own.reductions if isinstance(t, Var)}
        partials = {t: array("partials", t.type, [make.add(rows, parts)]) for t in targets}

        code, total = Sketch(span), Var("total", INDEX, mutable=True)
        with code.loop("row", ZERO, rows, scans=(Reduction(total, "add"),), reductions=()) as row:
            length = self.length(code, make.add(loop.start, row))
            code.assign(total, make.add(total, make.add(length, ONE)))
            code.store(ends, [row], total)

        def line(code: Sketch) -> Expr:
            last = Load(ends, (make.sub(rows, ONE),))
            return code.let("size", make.pieces(last, parts))

        def beginning(code: Sketch, row: Expr) -> Expr:
            before = Load(ends, (make.op("max", make.sub(row, ONE), ZERO),))
            return code.let("begin", make.select(make.less(ZERO, row), before, ZERO))

        arrays = tuple(r for r in loop.reductions if r.target in written_in(tuple(self.inner)))
        with code.loop("part", ZERO, parts, parallel=True, reductions=arrays) as part:
            size = line(code)
            first = code.let("first", make.mul(part, size))
            end = code.let("end", make.add(first, size))
            low, high = (_first_above(code, ends, rows, at) for at in (first, make.sub(end, ONE)))
            with code.loop("row", low, make.op("min", make.add(high, ONE), rows)) as row:
                begin = beginning(code, row)

                def piece(inner: Loop, leave: Leave) -> Body:
                    if inner.fallback:
                        return (leave,)
                    return *_piece(inner, first, end, begin, partials, make.add(part, row)), leave

                code.emit(*self.at(make.add(loop.start, row), foreseen(loop.body, piece)))

        def merged(inner: Loop) -> Body:
            own, number = Sketch(inner.span), Var("part", INDEX)
            row = own.let("row", make.sub(loop.index, loop.start))
            size, begin = line(own), beginning(own, row)
            first = own.let("first", make.op("quotient", begin, size))
            last = make.sub(Load(ends, (row,)), ONE)
            stop = make.select(make.less(begin, last), make.pieces(last, size), first)
            scalars = tuple(r for r in inner.reductions if r.target in partials)
            places = {t: Load(partials[t], (make.add(number, row),)) for t, _ in scalars}  # type: ignore[index]
            merge = merging(scalars, places, number, stop, inner)  # type: ignore[arg-type]
            return (*own.body, replace(merge, start=first)) if scalars else ()

        (finishing,) = clone((with_less(loop, with_rows(loop.body, merged)),))
        measuring, pieces = code.body
        assert isinstance(measuring, Loop) and isinstance(pieces, Loop)
        assert isinstance(finishing, Loop)
        return MergePath(measuring, pieces, finishing)

    # --- Two queues ---

    def putting_off(self, is_long: Callable[[Expr], Expr], note: Callable[[Sketch], None]) -> Body:
        """The body, except that a long row is only noted."""
        code = Sketch(self.loop.span)
        length = self.length(code, self.loop.index, roughly=True)
        with code.aside() as noting:
            note(code)
        return *code.body, If(is_long(length), tuple(noting), self.loop.body, code.span)


def ragged(loop: Loop, aliases: Aliases) -> Ragged | None:
    """If the loop is parallel and its rows' lengths come from arrays. Not in OpenMP or OKL."""
    if not loop.parallel or loop.vector or loop.rare or (loop.declared and not loop.unordered):
        return None
    if loop.level or not any(outermost_loops(loop.body)):
        return None
    found, code = Ragged(loop, aliases), Sketch(loop.span)
    length = found.length(code, loop.index)
    # What it would read there is stale, and in C no check stands behind it.
    stored = {stmt.array for stmt in walk(_leading_up(loop.body)) if isinstance(stmt, Store)}
    if any(aliases.may_touch(a.array, b) for a in accesses_in(code.body) for b in stored):
        return None
    probe = replace(loop, body=code.body)
    arrays = frozenset(v for v in used_in(code.body) if isinstance(v, ArrayVar))
    by_row, by_data = Lanes(probe), _from_data(code.body, arrays)
    sizes = (s.value for s in walk(code.body) if isinstance(s, Assign) and s.variable is length)
    return found if any(by_row.varies(size) and by_data(size) for size in sizes) else None


def _from_data(body: Body, arrays: frozenset[ArrayVar]) -> Callable[[Any], bool]:
    """Whether a value is made from elements, rather than merely reached by testing some."""
    flat = tuple(stmt for stmt in walk(body) if isinstance(stmt, Let | Assign))
    return Lanes(Loop(Var("none", INDEX), ZERO, ONE, flat, body[0].span), arrays).varies


def outermost_loops(body: Body) -> Iterator[Loop]:
    return (stmt for stmt in outside_loops(body) if isinstance(stmt, Loop))


def with_outermost_loops(body: Body, change: Callable[[Loop], Body]) -> Body:
    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            if isinstance(stmt, Loop | Repeat):
                yield from change(stmt) if isinstance(stmt, Loop) else (stmt,)
            else:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))

    return tuple(visit(body))


def with_rows(body: Body, change: Callable[[Loop], Body]) -> Body:
    return with_outermost_loops(body, lambda loop: (loop,) if loop.fallback else change(loop))


def outside_loops(body: Body) -> Iterator[Stmt]:
    for stmt in body:
        yield stmt
        for inner in () if isinstance(stmt, Loop | Repeat) else bodies(stmt):
            yield from outside_loops(inner)


def _most_loops(body: Body) -> int:
    """That one pass through the body can come to."""
    return sum(
        1 if isinstance(stmt, Loop | Repeat) else max(map(_most_loops, bodies(stmt)), default=0)
        for stmt in body
    )


def _leading_up(body: Body) -> Body:
    """All that can run before a loop does, with the loop's bounds."""
    found: list[Stmt] = []
    for stmt in body if has_loop(body) else ():
        if isinstance(stmt, Loop):
            return *found, replace(stmt, body=())
        if has_loop([stmt]):
            return *found, map_bodies(stmt, _leading_up)
        found.append(stmt)
    return ()


def _allocates(body: Body) -> bool:
    return any(isinstance(s, Let | Assign) and isinstance(s.value, Alloc) for s in walk(body))


def _first_above(code: Sketch, ends: ArrayVar, count: Expr, place: Expr) -> Expr:
    low, high, done = code.mutable("low", ZERO), code.mutable("high", count), next_serial()
    with code.aside() as step:
        code.emit(If(make.at_most(high, low), (Leave(done, code.span),), (), code.span))
        middle = code.let("middle", make.op("quotient", make.add(low, high), const(2)))
        is_before = code.let("before", make.at_most(Load(ends, (middle,)), place))
        code.assign(low, make.select(is_before, make.add(middle, ONE), low))
        code.assign(high, make.select(is_before, high, middle))
    code.emit(Block(done, (Repeat(tuple(step), code.span),), code.span))
    return code.let("row", low)


def _piece(
    inner: Loop, first: Expr, end: Expr, begin: Expr, partials: dict[Var, ArrayVar], place: Expr
) -> Body:
    """The iterations of a row that lie from `first` to `end` in the line of all items."""
    code = Sketch(inner.span)
    start = code.let("start", inner.start)
    low = make.op("max", make.sub(first, begin), ZERO)
    high = make.op("min", make.sub(end, begin), make.trips(start, inner.stop))
    own: dict[Any, Any] = {
        t: code.mutable(t.name, identity(operator, t.type))
        for t, operator in inner.reductions
        if isinstance(t, Var)
    }
    bounds = code.let("low", make.add(start, low)), code.let("high", make.add(start, high))
    code.emit(*clone((replace(inner, start=bounds[0], stop=bounds[1]),), own))
    for target, variable in own.items():
        code.store(partials[target], [place], variable)
    return code.body
