"""Run a contraction on blocks of results that stay in registers, from packed operands.

A contraction is a parallel nest around one inner loop nest whose terms combine something of the row
with something of the column: a matrix product, min-plus, all distances between two sets of points.
What depends on the column is first packed into a panel, which serves many rows. Each result still
gets its terms in their own order. The columns of a row may be a range that moves with the row.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.bounds import LOWER, UPPER, Bounds
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import precise_sums, reduction_operators
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add, const, mul, sub
from offloom.ir.nodes import (
    Assign,
    Body,
    Const,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Op,
    Reduction,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    clone,
    defined_in,
    has_loop,
    is_stable,
    nodes,
    nodes_in,
    replacing,
    rewrite,
    rewrite_body,
    substitute,
    variables,
)
from offloom.ir.types import INDEX
from offloom.transform.fused_sums import fuse_sums
from offloom.transform.invariants import exists
from offloom.transform.nests import Nest, total_of

_LARGEST_TERM = 200
"""In expression nodes."""
_RUN = 64


@dataclass(frozen=True)
class Contraction:
    batch: Nest
    """The loops on which both sides depend. Only the loops of these nests count."""
    rows: Nest
    column: Loop
    """With the bounds of one row."""
    columns: tuple[Expr, Expr]
    """The bounds of all rows."""
    before: Body
    depth: Nest
    """Its body has the terms."""
    after: Body
    precise: frozenset[Variable] = frozenset()
    """The sums that must keep pairwise accuracy. Their terms are added up in runs."""

    @property
    def results(self) -> list[Var]:
        """The variables that each iteration keeps from before its inner loop."""
        kept = (stmt.variable for stmt in self.before if isinstance(stmt, Let))
        return [variable for variable in kept if isinstance(variable, Var)]


def inlined(body: Body, can_move: Callable[[Expr], bool]) -> Body:
    """Without those definitions of scalars whose values may be worked out later instead."""
    values: dict[Any, Expr] = {}
    kept: list[Stmt] = []
    for original in body:
        (stmt,) = substitute((original,), values)
        if (
            isinstance(stmt, Let)
            and not stmt.variable.mutable
            and isinstance(stmt.value, Expr)
            and len(nodes(stmt.value)) <= _LARGEST_TERM
            and can_move(stmt.value)
        ):
            values[stmt.variable] = stmt.value
        else:
            kept.append(stmt)
    return tuple(kept)


def largest_parts(body: Body, is_wanted: Callable[[Expr], bool]) -> list[Expr]:
    """The largest expressions among the assigned or stored values that are wanted."""
    pending = [stmt.value for stmt in body if isinstance(stmt, Let | Assign | Store)]
    found: dict[Expr, None] = {}
    for part in pending:
        if isinstance(part, Op) and part.name == "neg":
            pending += part.args  # The instruction that takes it can negate for free.
        elif isinstance(part, Expr) and not isinstance(part, Const) and is_wanted(part):
            found[part] = None
        elif isinstance(part, Op):
            pending += part.args
    return list(found)


def with_parts(body: Body, parts: dict[Any, Expr]) -> Body:
    """Replaces parts of the values, the largest first. Subscripts stay as they are."""

    def visit(value: Any) -> Any:
        if value in parts or not isinstance(value, Op):
            return parts.get(value, value)
        return Op(value.name, tuple(map(visit, value.args)), value.type)

    return tuple(
        replace(s, value=visit(s.value)) if isinstance(s, Let | Assign | Store) else s for s in body
    )


def contraction_of(loop: Loop, facts: Facts, aliases: Aliases, exact: bool) -> Contraction | None:
    written, changing = written_in(loop.body), assigned_in(loop.body)

    def is_fixed(value: Expr) -> bool:
        parts = nodes(value)
        read = (part.array for part in parts if isinstance(part, Load))
        return changing.isdisjoint(parts) and not any(
            aliases.may_touch(a, b) for a in read for b in written
        )

    outer, body = _loops_around((loop,), is_fixed, lambda s: s.parallel and not s.reductions)
    if len(outer) < 2 or len(inner := [stmt for stmt in body if has_loop([stmt])]) != 1:
        return None
    at = body.index(inner[0])
    deep, terms = _loops_around((inner[0],), is_fixed, lambda s: True)
    before, terms, after = _in_variables(body[:at], terms, body[at + 1 :], {s.index for s in deep})
    precise = frozenset(precise_sums(terms) - defined_in(terms))
    own, shown = defined_in([loop]), (*before, *terms)
    if not (
        deep
        and all(isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var) for stmt in terms)
        and all(
            isinstance(stmt, Store)
            or (isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var))
            for stmt in shown
        )
        and all(
            is_stable(end) and own.isdisjoint(variables(end))
            for s in (*outer[:-1], *deep)
            for end in (s.start, s.stop)
        )
        and all(is_fixed(Load(a.array, a.indices)) for a in accesses_in(terms))
        and (len(deep) == 1 or not precise)
        and len(nodes_in(terms)) <= _LARGEST_TERM
    ):
        return None
    terms = tuple(
        replace(s, value=add(*s.value.args))
        if isinstance(s, Assign) and s.variable in precise and isinstance(s.value, Op)
        else s
        for s in terms
    )
    sums = reduction_operators(terms, assigned_in(terms) - defined_in(terms), exact)
    terms = fuse_sums(
        replace(deep[0], body=terms, reductions=tuple(Reduction(*s) for s in sums.items()))
    ).body
    depth = Nest(tuple(deep), terms)
    if own.isdisjoint(variables(outer[-1].start, outer[-1].stop)):
        choices = (_split(outer, column, before, depth, after) for column in reversed(outer))
        found = next(filter(None, choices), None)
    else:
        found = _triangular(outer, before, depth, after, facts)
    # A running sum that the terms read must stay whole.
    return replace(found, precise=precise) if found and precise <= sums.keys() else None


def _loops_around(
    body: Body, is_fixed: Callable[[Expr], bool], belongs: Callable[[Loop], bool]
) -> tuple[list[Loop], Body]:
    loops: list[Loop] = []
    while len(body) == 1 and isinstance(inner := body[0], Loop) and belongs(inner):
        loops.append(inner)
        body = inlined(inner.body, is_fixed)
    return loops, body


def _in_variables(
    before: Body, terms: Body, after: Body, deep: set[Var]
) -> tuple[Body, Body, Body]:
    """Keeps the elements that the terms update in variables. The inner loops must run."""
    stores = (stmt for stmt in terms if isinstance(stmt, Store))
    inner = deep | defined_in(terms)
    places = {
        Load(s.array, s.indices): s.span for s in stores if inner.isdisjoint(variables(*s.indices))
    }
    # Distinct constants tell elements apart, as they do the parts of a complex number.
    shapes = {
        (p.array, tuple(None if isinstance(i, Const) else i for i in p.indices)) for p in places
    }
    if len(shapes) != len({place.array for place in places}) or not all(
        is_stable(i) for p in places for i in p.indices
    ):
        return before, terms, after
    held: dict[Any, Var] = {
        place: Var(place.array.name, place.type, mutable=True) for place in places
    }
    return (
        (*before, *(Let(held[place], place, span) for place, span in places.items())),
        substitute(terms, held),
        (*(Store(p.array, p.indices, held[p], span) for p, span in places.items()), *after),
    )


def _split(
    outer: list[Loop], column: Loop, before: Body, depth: Nest, after: Body
) -> Contraction | None:
    used = [set(variables(*access.indices)) for access in accesses_in(depth.body)]
    with_column = set().union(*(indices for indices in used if column.index in indices))
    batch = tuple(loop for loop in outer if loop is not column and loop.index in with_column)
    rows = tuple(loop for loop in outer if loop is not column and loop not in batch)
    local = defined_in((*before, *depth.body))
    if not any(loop.index in indices for loop in rows for indices in used) or not with_column:
        return None
    if not all(map(local.isdisjoint, used)):
        return None
    bounds = column.start, column.stop
    return Contraction(Nest(batch, ()), Nest(rows, ()), column, bounds, before, depth, after)


def _triangular(
    outer: list[Loop], before: Body, depth: Nest, after: Body, facts: Facts
) -> Contraction | None:
    if len(outer) != 2 or not (is_stable(outer[1].start) and is_stable(outer[1].stop)):
        return None
    (row, column), symbols = outer, facts.symbols
    # Slices count from zero, so the column is taken to be the subscript that the index is part of.
    subscripts = (
        i for a in accesses_in(depth.body) for i in a.indices if column.index in variables(i)
    )
    _, shift = poly.split(symbols.polynomial(next(subscripts, ZERO)), symbols.rank(column.index))
    if row.index not in variables(by := symbols.expression(shift)) or not defined_in(
        [column]
    ).isdisjoint(variables(by)):
        by = ZERO
    index = Var(column.index.name, INDEX)

    def shifted(body: Body) -> Body:
        moved = substitute(body, {outer[1].index: sub(index, by)})
        return rewrite_body(
            moved,
            lambda n: (
                Load(n.array, tuple(map(facts.simplify, n.indices))) if type(n) is Load else n
            ),
        )

    start, stop = (facts.simplify(add(end, by)) for end in (column.start, column.stop))
    column, depth = (
        Loop(index, start, stop, (), column.span),
        replace(depth, body=shifted(depth.body)),
    )
    found = _split([row, column], column, shifted(before), depth, shifted(after))
    slopes = (poly.split(symbols.polynomial(end), symbols.rank(row.index)) for end in (start, stop))
    bounds = Bounds(facts, {row.index}, [row])
    if found is None or not all(
        poly.value_of(slope) is not None and bounds.is_outer(rest) for slope, rest in slopes
    ):
        return None
    first, last = (
        bounds.expression(bounds.of(symbols.polynomial(e), end))
        for e, end in ((start, LOWER), (stop, UPPER))
    )
    if first is None or last is None:
        return None
    with facts.scope():
        for loop in (row, replace(column, start=first, stop=last), *depth.loops):
            facts.count(loop.index, loop.start, loop.stop)
        is_safe = all(exists(Load(a.array, a.indices), facts) for a in accesses_in(depth.body))
    return replace(found, columns=(first, last)) if is_safe else None


def in_blocks(c: Contraction, height: int, width: int, band: int) -> Body:
    """A thread takes a `band` of rows and `width` columns at a time. No range may be empty."""
    code = Sketch(c.column.span)
    rows, deep = (
        code.let("rows", total_of(c.rows.counts)),
        code.let("depth", total_of(c.depth.counts)),
    )
    first, stop = c.columns
    tasks = [
        *c.batch.counts,
        make.pieces(rows, const(band)),
        make.pieces(sub(stop, first), const(width)),
    ]
    with code.loop("task", ZERO, total_of(tasks), parallel=True, reductions=()) as task:
        *batch, band_number, panel_number = code.unravel(task, tasks)
        code.emit(*c.batch.at(batch))
        left = code.let("left", add(first, mul(panel_number, const(width))))
        right = code.let("right", make.op("min", add(left, const(width)), stop))
        top = code.let("top", mul(band_number, const(band)))
        bottom = code.let("bottom", make.op("min", add(top, const(band)), rows))
        block = _Block(c, code, height, width, left, right)
        block.pack(deep)
        with code.loop("block", ZERO, make.pieces(sub(bottom, top), const(height))) as number:
            row = code.let("row", add(top, mul(number, const(height))))
            block.run(row, code.let("count", make.op("min", const(height), sub(bottom, row))))
    return code.body


class _Block:
    def __init__(
        self, c: Contraction, code: Sketch, height: int, width: int, left: Expr, right: Expr
    ) -> None:
        self.c, self.code, self.height, self.width, self.left, self.right = (
            c,
            code,
            height,
            width,
            left,
            right,
        )
        self.local = defined_in((*c.before, *c.depth.body))
        self.panels: dict[Expr, Any] = {}

    def _free_of(self, others: Collection[Var]) -> Callable[[Expr], bool]:
        return lambda part: (
            self.local.isdisjoint(used := variables(part)) and set(others).isdisjoint(used)
        )

    def _each_term(self, loops: ExitStack) -> tuple[Expr, dict[Any, Expr]]:
        """Opens the inner loops. Gives the number of the term, and their indices."""
        number, indices = ZERO, {}
        for loop, count in zip(self.c.depth.loops, self.c.depth.counts, strict=True):
            step = loops.enter_context(self.code.loop(loop.index.name, ZERO, count))
            number, indices[loop.index] = add(mul(number, count), step), add(loop.start, step)
        return number, indices

    def pack(self, deep: Expr) -> None:
        c, code, shape = self.c, self.code, (deep, const(self.width))
        parts = largest_parts(c.depth.body, self._free_of(c.rows.indices))
        self.panels = {
            p: code.array("panel", p.type, shape, "global")
            for p in parts
            if c.column.index in variables(p)
        }
        count = sub(self.right, self.left)
        with ExitStack() as loops:
            number, indices = self._each_term(loops)
            with code.loop("lane", ZERO, count, parallel=True) as lane:
                for part, panel in self.panels.items():
                    code.store(
                        panel,
                        (number, lane),
                        rewrite(part, replacing(indices | {c.column.index: add(self.left, lane)})),
                    )
            with code.loop("lane", count, shape[1], rare=True) as lane:
                for panel in self.panels.values():
                    code.store(panel, (number, lane), Load(panel, (number, ZERO)))

    def _row_indices(self, row: Expr) -> dict[Any, Expr]:
        rows = self.c.rows
        steps = self.code.unravel(row, rows.counts)
        return {
            loop.index: self.code.let("i", add(loop.start, n))
            for loop, n in zip(rows.loops, steps, strict=True)
        }

    def run(self, row: Expr, count: Expr) -> None:
        c, code = self.c, self.code
        # Rows past the end repeat the last one, and are thrown away.
        rows = [
            self._row_indices(add(row, make.op("min", const(n), sub(count, ONE))))
            for n in range(self.height)
        ]
        starts, stops = (
            [rewrite(end, replacing(r)) for r in (rows[0], rows[-1])]
            for end in (c.column.start, c.column.stop)
        )
        meets = make.all_of(
            make.less(make.op("min", *starts), self.right),
            make.less(self.left, make.op("max", *stops)),
        )
        with code.when(make.TRUE if (c.column.start, c.column.stop) == c.columns else meets):
            shape = (const(self.height), const(self.width))
            held = {v: code.array(v.name, v.type, shape, "private") for v in c.results}
            is_whole = code.let(
                "is_whole",
                make.all_of(
                    make.equal(count, shape[0]),
                    make.equal(sub(self.right, self.left), shape[1]),
                    make.at_most(make.op("max", *starts), self.left),
                    make.at_most(self.right, make.op("min", *stops)),
                ),
            )
            with code.when(make.negate(is_whole)), self._each_place() as place:
                for array in held.values():
                    code.store(array, place, const(0, array.type.element))
            before = tuple(
                replace(s, value=const(0, s.variable.type))
                if isinstance(s, Let) and isinstance(s.variable, Var) and s.value is None
                else s
                for s in c.before
            )
            self._each_result(before, row, count, is_whole, held)
            if c.precise:
                self._add_terms_in_runs(rows, held)
            else:
                with ExitStack() as loops:
                    self._add_term(*self._each_term(loops), rows, held)
            self._each_result(c.after, row, count, is_whole, held)

    def _add_term(
        self,
        number: Expr,
        indices: dict[Any, Expr],
        rows: list[dict[Any, Expr]],
        held: dict[Var, Any],
    ) -> None:
        c, code = self.c, self.code
        of_rows = largest_parts(c.depth.body, self._free_of([c.column.index]))
        values = [
            {p: code.let("term", rewrite(p, replacing(indices | r))) for p in of_rows} for r in rows
        ]
        with code.loop("lane", ZERO, const(self.width), parallel=True) as lane:
            packed = {
                p: code.let("packed", Load(panel, (number, lane)))
                for p, panel in self.panels.items()
            }
            for n, own in enumerate(values):
                places = {v: Load(array, (const(n), lane)) for v, array in held.items()}
                code.emit(*clone(with_parts(c.depth.body, own | packed), places))

    def _add_terms_in_runs(self, rows: list[dict[Any, Expr]], held: dict[Var, Any]) -> None:
        code, (loop,), (count,) = self.code, self.c.depth.loops, self.c.depth.counts
        shape = const(self.height), const(self.width)
        with code.loop("run", ZERO, make.pieces(count, const(_RUN))) as run:
            sums = {
                v: code.array(v.name, v.type, shape, "private", zeroed=True)
                for v in held
                if v in self.c.precise
            }
            first = code.let("first", mul(run, const(_RUN)))
            with code.loop(
                "k", first, code.let("stop", make.op("min", add(first, const(_RUN)), count))
            ) as number:
                self._add_term(number, {loop.index: add(loop.start, number)}, rows, held | sums)
            with self._each_place() as place:
                for variable, array in sums.items():
                    total = add(Load(held[variable], place), Load(array, place))
                    code.store(held[variable], place, total)

    @contextmanager
    def _each_place(self) -> Iterator[tuple[Expr, Expr]]:
        with (
            self.code.loop("row", ZERO, const(self.height)) as row,
            self.code.loop("lane", ZERO, const(self.width), parallel=True) as lane,
        ):
            yield row, lane

    def _each_result(
        self, body: Body, row: Expr, count: Expr, is_whole: Expr, held: dict[Var, Any]
    ) -> None:
        c, code = self.c, self.code

        def run(number: Expr, lane: Expr, indices: dict[Any, Expr]) -> None:
            places = {v: Load(array, (number, lane)) for v, array in held.items()}
            column = {c.column.index: add(self.left, lane)}
            code.emit(*clone(substitute(body, places), indices | column))

        with code.loop("row", ZERO, count) as number:
            indices = self._row_indices(add(row, number))
            start, stop = (
                sub(rewrite(end, replacing(indices)), self.left)
                for end in (c.column.start, c.column.stop)
            )
            with (
                code.aside() as whole,
                code.loop("lane", ZERO, const(self.width), parallel=True) as lane,
            ):
                run(number, lane, indices)
            with code.aside() as part:
                start = code.let("start", make.op("max", start, ZERO))
                stop = code.let("stop", make.op("min", stop, sub(self.right, self.left)))
                with code.loop("lane", start, stop, parallel=True) as lane:
                    run(number, lane, indices)
            code.emit(If(is_whole, tuple(whole), tuple(part), code.span))
