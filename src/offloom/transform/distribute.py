"""Make perfect nests of a parallel loop: cut it in pieces, and move a branch out of it."""

from __future__ import annotations

from collections.abc import Callable

from offloom.ir.make import TRUE
from offloom.ir.nodes import Body, If, Let, Loop, Stmt, Var
from offloom.ir.traverse import (
    clone,
    defined_in,
    free_in,
    has_loop,
    is_stable,
    variables,
    with_less,
)


def is_definition(stmt: Stmt) -> bool:
    """Whether it gives a scalar a value that would be the same anywhere else."""
    return (
        isinstance(stmt, Let)
        and isinstance(stmt.variable, Var)
        and not stmt.variable.mutable
        and stmt.value is not None
        and is_stable(stmt.value)
    )


def distribute(loop: Loop, stands_alone: Callable[[Stmt], bool]) -> list[Loop]:
    """Gives such statements a loop of their own, where no variable is in the way.

    The iterations must be independent, without reductions.
    """
    work = [stmt for stmt in loop.body if not is_definition(stmt)]
    definitions = [stmt for stmt in loop.body if is_definition(stmt)]
    pieces: list[list[Stmt]] = []
    for at, stmt in enumerate(work):
        is_gap = pieces and (stands_alone(stmt) or stands_alone(work[at - 1]))
        later = (*definitions, *work[at:])
        if not pieces or (is_gap and defined_in(work[:at]).isdisjoint(free_in(later))):
            pieces.append([])
        pieces[-1].append(stmt)
    if len(pieces) < 2:
        return [loop]

    def body_of(piece: list[Stmt]) -> Body:
        needed, kept = set(free_in(tuple(piece))), set(piece)
        for let in reversed(definitions):
            if not needed.isdisjoint(defined_in([let])):
                kept.add(let)
                needed.update(free_in((let,)))
        return tuple(stmt for stmt in loop.body if stmt in kept)

    return [copy_of(loop, body_of(piece)) for piece in pieces]


def unswitch(loop: Loop) -> If | None:
    """If all the inner loops are in one branch, which goes the same way in every iteration."""
    match [stmt for stmt in loop.body if has_loop([stmt])]:
        case [If(condition, then, otherwise) as branch] if is_stable(condition) and defined_in(
            [loop]
        ).isdisjoint(variables(condition)):
            at = loop.body.index(branch)
            arms = (loop.body[:at] + arm + loop.body[at + 1 :] for arm in (then, otherwise))
            first, second = (
                () if all(isinstance(stmt, Let) for stmt in body) else (copy_of(loop, body),)
                for body in arms
            )
            return If(condition, first, () if condition == TRUE else second, branch.span)
    return None


def copy_of(loop: Loop, body: Body) -> Loop:
    (copy,) = clone((with_less(loop, body),))
    assert isinstance(copy, Loop)
    return copy
