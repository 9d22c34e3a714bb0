"""Put off the updates of an elimination that nothing reads yet, and do many steps' worth at once.

Step k of LU updates all that lies beyond row and column k, but the next few steps read only their
own rows and columns. So for the rest, a block of steps just notes the operands of its updates, and
then applies them in order as one contraction.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in, enter
from offloom.analysis.aliasing import Aliases
from offloom.analysis.bounds import Bounds
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.make import ZERO, add, const, mul, sub
from offloom.ir.nodes import Body, Call, Expr, Load, Loop, Stmt, Store, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    contains,
    defined_in,
    early_exit,
    is_stable,
    substitute,
    variables,
)
from offloom.ir.types import INDEX
from offloom.transform.blocks import inlined, largest_parts, with_parts

_LEAST_SIDE = 96
"""A smaller matrix stays in the cache anyway. The operands are only sure to be the same for all
rows and columns if there are at least two."""


class _Side(NamedTuple):
    """A loop of the update. Its places run from the step's number plus `lead` up to `stop`."""

    loop: Loop
    axis: int
    shift: Expr
    """From its index to its place."""
    lead: int
    stop: Expr


class Elimination(NamedTuple):
    steps: Loop
    rows: _Side
    columns: _Side
    update: Store
    of_rows: list[Expr]
    of_columns: list[Expr]


def elimination_of(loop: Loop, facts: Facts, aliases: Aliases) -> Elimination | None:
    if (
        early_exit(loop.body)
        or contains(loop.body, Call)
        or not (is_stable(loop.start) and is_stable(loop.stop))
    ):
        return None
    for rows in filter(_is_map, loop.body):
        assert isinstance(rows, Loop)
        for columns in filter(_is_map, rows.body):
            assert isinstance(columns, Loop)
            match (
                inlined(columns.body, lambda value: True)
                if not contains(columns.body[:-1], Store)
                else ()
            ):
                case (Store(indices=(_, _)) as update,):
                    facts.define_all([loop])
                    if found := _elimination(loop, rows, columns, update, facts, aliases):
                        return found
    return None


def _is_map(stmt: Stmt) -> bool:
    return isinstance(stmt, Loop) and stmt.parallel and not stmt.reductions


def _side(steps: Loop, loop: Loop, update: Store, facts: Facts) -> _Side | None:
    symbols, inner = facts.symbols, defined_in([steps]) | assigned_in(steps.body)
    fixed, per_step = Bounds(facts, inner), Bounds(facts, inner - {steps.index})
    for axis, subscript in enumerate(update.indices):
        shift = symbols.polynomial(sub(subscript, loop.index))
        start, stop = (poly.plus(symbols.polynomial(end), shift) for end in (loop.start, loop.stop))
        lead = poly.value_of(poly.minus(start, symbols.polynomial(steps.index)))
        if per_step.is_outer(shift) and lead is not None and fixed.is_outer(stop):
            return _Side(loop, axis, symbols.expression(shift), lead, symbols.expression(stop))
    return None


def _elimination(
    steps: Loop, row_loop: Loop, column_loop: Loop, update: Store, facts: Facts, aliases: Aliases
) -> Elimination | None:
    rows, columns = (_side(steps, loop, update, facts) for loop in (row_loop, column_loop))
    array, place = update.array, Load(update.array, update.indices)
    if (
        rows is None
        or columns is None
        or rows.axis == columns.axis
        or array in defined_in([steps])
        or array.mutable
    ):
        return None
    frontier = add(steps.index, const(max(rows.lead, columns.lead)))
    for access in accesses_in((steps,)):
        if aliases.may_share(access.array, array):
            return None
        is_own = column_loop in access.path and _are_equal(access.indices, update.indices, facts)
        if access.array is array and not is_own:
            with facts.scope():
                enter(facts, access.path)
                if not any(facts.proves(make.less(index, frontier)) for index in access.indices):
                    return None
    in_rows = defined_in([row_loop]) | assigned_in(row_loop.body)
    own = column_loop.index
    of_rows = largest_parts((update,), lambda part: own not in variables(part))
    of_columns = largest_parts(
        (update,), lambda part: in_rows.intersection(variables(part)) == {own}
    )
    (rest,) = with_parts((update,), dict.fromkeys([*of_rows, *of_columns, place], ZERO))
    assert isinstance(rest, Store)
    return (
        None
        if variables(rest.value)
        else Elimination(steps, rows, columns, update, of_rows, of_columns)
    )


def _are_equal(first: tuple[Expr, ...], second: tuple[Expr, ...], facts: Facts) -> bool:
    return list(map(facts.symbols.polynomial, first)) == list(map(facts.symbols.polynomial, second))


def defer(e: Elimination, block: int) -> tuple[Body, Loop]:
    """The new code, and the nest in it that does what was put off."""
    steps, rows, columns, code = e.steps, e.rows, e.columns, Sketch(e.steps.span)
    with code.loop(
        "block", ZERO, make.pieces(make.trips(steps.start, steps.stop), const(block))
    ) as number:
        begin = code.let("begin", add(steps.start, mul(number, const(block))))
        end = code.let("end", make.op("min", add(begin, const(block)), steps.stop))
        edge = code.let("edge", add(end, const(max(rows.lead, columns.lead) - 1)))
        pays = code.let(
            "pays",
            make.at_most(add(edge, const(_LEAST_SIDE)), make.op("min", rows.stop, columns.stop)),
        )
        height, width = (
            code.let("count", make.select(pays, sub(s.stop, edge), ZERO)) for s in (rows, columns)
        )
        lefts = {p: code.array("left", p.type, (height, const(block)), "global") for p in e.of_rows}
        rights = {
            p: code.array("right", p.type, (const(block), width), "global") for p in e.of_columns
        }
        step, row = sub(steps.index, begin), sub(add(rows.loop.index, rows.shift), edge)

        in_row = Sketch(e.update.span)
        is_put_off = in_row.let("is_put_off", make.all_of(pays, make.at_most(ZERO, row)))
        with in_row.when(is_put_off):
            for part, left in lefts.items():
                in_row.store(left, (row, step), part)
        stop = in_row.let(
            "stop", make.select(is_put_off, sub(edge, columns.shift), columns.loop.stop)
        )
        in_row.emit(replace(columns.loop, stop=stop))
        in_step = Sketch(e.update.span)
        with in_step.loop("column", ZERO, width, parallel=True) as column:
            stores = tuple(
                Store(right, (step, column), part, e.update.span) for part, right in rights.items()
            )
            in_step.emit(
                *substitute(stores, {columns.loop.index: sub(add(column, edge), columns.shift)})
            )
        in_step.emit(replace(rows.loop, body=_spliced(rows.loop.body, columns.loop, in_row.body)))
        code.emit(
            replace(
                steps, start=begin, stop=end, body=_spliced(steps.body, rows.loop, in_step.body)
            )
        )

        i, j, k = (Var(name, INDEX) for name in "ijk")
        indices = tuple(add(index, edge) for index in ((i, j) if rows.axis == 0 else (j, i)))
        parts: dict[Any, Expr] = {
            Load(e.update.array, e.update.indices): Load(e.update.array, indices)
        }
        parts |= {p: Load(left, (i, k)) for p, left in lefts.items()}
        parts |= {p: Load(right, (k, j)) for p, right in rights.items()}
        span = e.update.span
        terms = Loop(
            k, ZERO, sub(end, begin), with_parts((replace(e.update, indices=indices),), parts), span
        )
        across = Loop(j, ZERO, width, (terms,), columns.loop.span, parallel=True)
        with code.when(pays):
            code.emit(nest := Loop(i, ZERO, height, (across,), rows.loop.span, parallel=True))
    return code.body, nest


def _spliced(body: Body, old: Stmt, new: Body) -> Body:
    at = body.index(old)
    return *body[:at], *new, *body[at + 1 :]
