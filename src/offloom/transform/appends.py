"""Lists that the iterations of a parallel loop append to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from offloom.analysis.aliasing import Aliases
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Check,
    Expr,
    Extent,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Reduction,
    Repeat,
    Return,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    clone,
    defined_in,
    early_exit,
    free_in,
    has_loop,
    introduced,
    map_bodies,
    map_statements,
    operands,
    substitute,
    used_in,
    walk,
    with_less,
    written_arrays,
)
from offloom.ir.types import I64, INDEX
from offloom.support.remarks import Refusal
from offloom.transform.dead_code import remove_dead_code


class Growing(NamedTuple):
    used: Var
    columns: tuple[ArrayVar, ...]


def is_append(stmt: Stmt) -> bool:
    return isinstance(stmt, Block) and stmt.appends


def unwrapped(stmt: Stmt) -> Body:
    """An append as plain statements. Its loops copy a list that has run out of room."""
    if not is_append(stmt):
        return (stmt,)
    return map_statements(
        bodies(stmt)[0], lambda own: (replace(own, rare=True) if isinstance(own, Loop) else own,)
    )


def _list_of(append: Stmt) -> Growing:
    changed = sorted(assigned_in([append]) - defined_in([append]), key=lambda own: own.serial)
    (used,) = (own for own in changed if isinstance(own, Var))
    return Growing(used, tuple(own for own in changed if isinstance(own, ArrayVar)))


def lists_of(loop: Loop) -> list[Growing]:
    """Those from before the loop."""
    found = dict.fromkeys(_list_of(stmt) for stmt in walk(loop.body) if is_append(stmt))
    own = defined_in(loop.body) if found else ()
    return [items for items in found if items.used not in own]


def without_appends(loop: Loop) -> Loop:
    """Their items are still worked out."""
    lists = lists_of(loop)

    def change(stmt: Stmt) -> Iterator[Stmt]:
        if not (is_append(stmt) and (items := _list_of(stmt)) in lists):
            yield stmt
            return
        for used in (own for own in free_in((stmt,)) if isinstance(own, Var)):
            yield from [Let(Var("item", used.type), used, stmt.span)] * (used is not items.used)

    return replace(loop, body=map_statements(loop.body, change))


def copy_items(
    code: Sketch, to: ArrayVar, at: Expr, source: ArrayVar, count: Expr, few: bool = False
) -> None:
    with code.loop("i", ZERO, count, parallel=True, rare=few) as index:
        for rest in [[ZERO], [ONE]] if to.type.ndim > 1 else [[]]:
            code.store(to, [make.add(at, index), *rest], Load(source, (index, *rest)))


def reserve(code: Sketch, items: Growing, more: Expr, failure: int, few: bool = False) -> None:
    used = code.let("used", items.used)
    needed = code.let("needed", make.add(used, more))
    with code.when(make.less(Extent(items.columns[0], 0), needed)):
        for column in items.columns:
            shape = [make.add(needed, used), const(2)][: column.type.ndim]
            larger = code.array("list", column.type.element, shape, "global", failure=failure)
            copy_items(code, larger, ZERO, column, used, few)
            code.emit(Assign(column, larger, code.span))


def _bursts(body: Body, lists: list[Growing]) -> Iterator[list[Stmt]]:
    """The runs of appends that happen all together or not at all, not counting inner ones."""
    for is_exit, run in groupby(body, lambda stmt: early_exit((stmt,)) is not None):
        own = [stmt for stmt in run if is_append(stmt) and _list_of(stmt) in lists]
        yield from [own] * bool(own and not is_exit)


def _most_bursts(body: Body, lists: list[Growing]) -> int:
    """On one path, with each loop taken once."""
    inner = (max((_most_bursts(own, lists) for own in bodies(s)), default=0) for s in body)
    return len(list(_bursts(body, lists))) + sum(inner)


def with_counters(loop: Loop, aliases: Aliases, failure: int) -> Body | Refusal:
    """Makes room for all that may come, and has the items take their places from atomic counters.

    Those of a burst stay side by side, and lists that grow in step share a counter.
    """
    lists, code = lists_of(loop), Sketch(loop.span)
    inner = (own for stmt in walk([loop]) for own in bodies(stmt))
    bursts = [burst for body in inner for burst in _bursts(body, lists)]
    paces = {own: tuple([*map(_list_of, burst)].count(own) for burst in bursts) for own in lists}
    if _most_bursts(loop.body, lists) > 1 or any(
        len({paces[_list_of(s)] for s in b}) > 1 for b in bursts
    ):
        return Refusal(loop.span, "an iteration's appends would not stay in step with each other")
    for items in lists:
        if (most := _most_appends(loop, items, aliases, code)) is None:
            return Refusal(loop.span, "there is no telling beforehand how much it appends")
        reserve(code, items, most, failure)
    before = {items: code.let("used", items.used) for items in lists}
    counters = {
        pace: code.array("added", I64, [ONE], "global", zeroed=True, failure=failure)
        for pace in dict.fromkeys(paces.values())
    }
    placed: dict[Stmt, Body] = {}
    for number, burst in enumerate(bursts):
        first, pace = Var("slot", I64), paces[_list_of(burst[0])]
        for at, stmt in enumerate(burst):
            items = _list_of(stmt)
            earlier = const([*map(_list_of, burst[:at])].count(items))
            place = make.add(make.add(before[items], make.cast(first, INDEX)), earlier)
            stores = (
                s for s in bodies(stmt)[0] if not assigned_in([s]) & {items.used, *items.columns}
            )
            taking = Atomic(
                "add", counters[pace], (ZERO,), const(pace[number], I64), stmt.span, first
            )
            placed[stmt] = (*[taking] * (at == 0), *substitute(tuple(stores), {items.used: place}))
    code.emit(replace(loop, body=map_statements(loop.body, lambda s: placed.get(s, (s,)))))
    for items in lists:
        added = make.cast(Load(counters[paces[items]], (ZERO,)), INDEX)
        code.assign(items.used, make.add(before[items], added))
    return code.body


def _counting(loop: Loop, count: Var) -> Loop:
    """With the marks that suit what is left of it."""
    reductions = (*loop.reductions, Reduction(count, "add")) if loop.parallel else ()
    return with_less(replace(loop, reductions=reductions), loop.body)


def _most_appends(loop: Loop, items: Growing, aliases: Aliases, code: Sketch) -> Expr | None:
    """By a dry run, in which a test of what the loop itself changes goes both ways."""
    sites = [stmt for stmt in walk(loop.body) if is_append(stmt) and _list_of(stmt) == items]
    if not has_loop(without_appends(loop).body):
        return make.mul(make.trips(loop.start, loop.stop), const(len(sites)))
    written, count = written_arrays(loop.body), Var("count", INDEX, mutable=True)
    arrays = (own for own in used_in(loop.body) if isinstance(own, ArrayVar))
    changing = frozenset(a for a in arrays if any(aliases.may_touch(a, b) for b in written))
    unknown = Lanes(replace(loop, index=Var("none", INDEX)), changing | assigned_in(sites))
    lost: list[Stmt] = []

    def counted(body: Body) -> Block:
        """A failed check, or a jump out of it, only ends it."""
        end = next_serial()

        def visit(body: Body, within: set[int]) -> Iterator[Stmt]:
            for stmt in body:
                is_known = not unknown.varies(*operands(stmt), *introduced(stmt))
                if is_append(stmt):
                    yield from [Assign(count, make.add(count, ONE), stmt.span)] * (stmt in sites)
                elif isinstance(stmt, Check) and is_known and not stmt.deferrable:
                    yield If(make.negate(stmt.condition), (Leave(end, stmt.span),), (), stmt.span)
                elif isinstance(stmt, Let | Assign) and not unknown.varies(stmt.variable):
                    yield stmt
                elif isinstance(stmt, Leave | Return):
                    is_taken = isinstance(stmt, Leave) and stmt.label in within
                    yield stmt if is_taken else Leave(end, stmt.span)
                elif isinstance(stmt, If) and not is_known:
                    yield from (counted(arm) for arm in bodies(stmt))
                elif (
                    bodies(stmt)
                    and is_known
                    and not (isinstance(stmt, Repeat) and unknown.part_at(stmt))
                ):
                    inner = within | {stmt.label} if isinstance(stmt, Block) else within
                    yield map_bodies(stmt, lambda own, inner=inner: tuple(visit(own, inner)))  # type: ignore[misc]
                else:
                    lost.extend(own for own in walk([stmt]) if own in sites)

        return Block(end, tuple(visit(body, set())), loop.span)

    dry = replace(loop, body=(counted(loop.body),))
    total = Return(0, (count,), loop.span)
    needed = map_statements(
        remove_dead_code((dry, total))[:-1],
        lambda stmt: [_counting(stmt, count) if isinstance(stmt, Loop) else stmt],
    )
    code.emit(Let(count, ZERO, loop.span), *clone(needed))
    return None if lost else code.let("most", count)
