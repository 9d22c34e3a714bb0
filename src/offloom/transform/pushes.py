"""Gather what one thread puts into a shared queue, so that one atomic update serves many items."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Atomic, Body, Check, Let, Load, Stmt, Store, Var, Variable
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    clone,
    defined_in,
    free_in,
    map_bodies,
    used_in,
    variables,
    walk,
)

_BATCH = 256
_MOST_PUSHES = 8


class Batched(NamedTuple):
    opening: Body
    body: Body
    closing: Body


class _Push(NamedTuple):
    """Takes a place from a counter, and does nothing with it but store there."""

    counting: Atomic
    storing: Body


def batched(body: Body, index: Var, aliases: Aliases) -> Batched | None:
    """Of a loop whose iterations may run in any order."""
    varying = defined_in(body) | assigned_in(body) | {index}
    lists = (body, *(inner for stmt in walk(body) for inner in bodies(stmt)))
    pushes = {push.counting: push for own in lists for push in _pushes(own, varying)}
    if not 0 < len(pushes) <= _MOST_PUSHES or _shows(body, list(pushes.values()), aliases):
        return None
    opening, closing = Sketch(body[0].span), Sketch(body[0].span)
    moved = {stmt for push in pushes.values() for stmt in push.storing}

    def held_back(push: _Push) -> Body:
        code, ticket = Sketch(push.counting.span), push.counting.variable
        items = [v for v in free_in(push.storing) if v in varying and v is not ticket]
        held = opening.mutable("held", ZERO)
        buffers = {
            item: opening.array(item.name, item.type, [const(_BATCH)], "private")
            for item in items
            if isinstance(item, Var)
        }
        for item, buffer in buffers.items():
            code.store(buffer, [held], item)
        code.assign(held, make.add(held, ONE))
        with code.when(make.equal(held, const(_BATCH))):
            _flush(code, push, held, buffers)
            code.assign(held, ZERO)
        with closing.when(make.less(ZERO, held)):
            _flush(closing, push, held, buffers)
        return code.body

    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            if isinstance(stmt, Atomic) and stmt in pushes:
                yield from held_back(pushes[stmt])
            elif stmt not in moved:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))

    changed = tuple(visit(body))
    return Batched(opening.body, changed, closing.body)


def _pushes(body: Body, varying: set[Variable]) -> Iterator[_Push]:
    for at, stmt in enumerate(body):
        if not (isinstance(stmt, Atomic) and stmt.operator == "add" and stmt.variable):
            continue
        is_counter = stmt.value.type.is_integer and make.integer_of(stmt.value) == 1
        place = Load(stmt.array, stmt.indices)
        if not is_counter or not varying.isdisjoint(variables(place)):
            continue
        end = at + 1
        while end < len(body) and (defined_in(body[at:end]) & set(used_in(body[end:]))):
            end += 1
        storing = body[at + 1 : end]
        if (
            all(isinstance(own, Let | Check | Store) for own in storing)
            and not any(isinstance(v, ArrayVar) for v in varying.intersection(used_in(storing)))
            and all(access.writes for access in accesses_in(storing))
            and all(isinstance(v, Var) and not v.mutable for v in defined_in(storing))
        ):
            yield _Push(stmt, storing)


def _shows(body: Body, pushes: list[_Push], aliases: Aliases) -> bool:
    """Whether the loop could tell that they come late. What it reads before them cannot."""
    own = {stmt for push in pushes for stmt in (push.counting, *push.storing)}
    counters = {push.counting.array for push in pushes}
    queues = set().union(*(written_in(push.storing) for push in pushes))
    first = next(at for at, stmt in enumerate(body) if not own.isdisjoint(walk([stmt])))
    early = set(walk(body[:first]))
    return any(
        aliases.may_touch(access.array, array)
        for access in accesses_in(body)
        if access.stmt not in own
        for array in (counters if access.stmt in early and not access.writes else counters | queues)
    ) or any(aliases.may_touch(counter, queue) for counter in counters for queue in queues)


def _flush(code: Sketch, push: _Push, held: Var, buffers: dict[Var, ArrayVar]) -> None:
    counting = push.counting
    type, first = counting.value.type, Var("first", counting.value.type)
    code.emit(
        Atomic("add", counting.array, counting.indices, make.cast(held, type), code.span, first)
    )
    with code.loop("item", ZERO, held) as at:
        own: dict[Any, Any] = {v: code.let(v.name, Load(b, (at,))) for v, b in buffers.items()}
        own[counting.variable] = code.let("place", make.add(first, make.cast(at, type)))
        code.emit(*clone(push.storing, own))
