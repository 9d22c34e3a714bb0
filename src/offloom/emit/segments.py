"""Cut a long body into pieces that can be C functions of their own.

A C compiler's time grows faster than the length of one function, and in proportion to their number.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Enqueue,
    Launch,
    Let,
    Release,
    Stmt,
    Store,
    Variable,
)
from offloom.ir.traverse import assigned_in, bodies, defined_in, early_exit, introduced, used_in

_LONGEST_WHOLE = 150
_SEGMENT = 60
"""Both count branches, which is what the time depends on."""


class Segment(NamedTuple):
    body: Body
    results: list[Variable] | None
    """The variables that it passes on to what follows; None if it must stay where it is."""


def _branches(stmt: Stmt) -> int:
    if isinstance(stmt, Let | Assign | Store | Release):
        return int(isinstance(stmt, Let) and isinstance(stmt.value, Alloc))
    if isinstance(stmt, Launch | Enqueue):
        return 4
    return 1 + sum(_branches(inner) for body in bodies(stmt) for inner in body)


def segments(body: Body) -> Iterator[Segment]:
    sizes = list(map(_branches, body))
    if sum(sizes) <= _LONGEST_WHOLE:
        yield Segment(body, None)
        return
    last_use = {
        v: at for at, stmt in enumerate(body) for v in (*used_in([stmt]), *assigned_in([stmt]))
    }

    def piece(start: int, stop: int) -> Segment:
        part = body[start:stop]
        made = [v for stmt in part for v in introduced(stmt) if last_use.get(v, 0) >= stop]
        on_stack = any(isinstance(v, ArrayVar) and v.type.space == "private" for v in made)
        if on_stack or sum(sizes[start:stop]) < _SEGMENT // 4:
            return Segment(part, None)
        return Segment(
            part, made + sorted(assigned_in(part) - defined_in(part), key=lambda v: v.serial)
        )

    start = size = stack_until = 0
    for at, stmt in enumerate(body):
        if sizes[at] > _LONGEST_WHOLE or early_exit((stmt,)):
            yield from (piece(start, at), Segment((stmt,), None))
            start, size = at + 1, 0
            continue
        size += sizes[at]
        for variable in introduced(stmt):
            if isinstance(variable, ArrayVar) and variable.type.space == "private":
                stack_until = max(stack_until, last_use.get(variable, at))
        if size >= _SEGMENT and at >= stack_until:
            yield piece(start, at + 1)
            start, size = at + 1, 0
    yield piece(start, len(body))
