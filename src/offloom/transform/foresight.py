"""Work out beforehand what a stretch of code will come to, without any of its effects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from offloom.ir import make
from offloom.ir.atomics import alone
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Check,
    If,
    Leave,
    Let,
    Loop,
    Poll,
    Prefetch,
    Return,
    Stmt,
    Store,
    Swap,
    next_serial,
)
from offloom.ir.traverse import assigned_in, clone, defined_in, free_in, map_bodies
from offloom.transform.dead_code import remove_dead_code


def foreseen(body: Body, at_loop: Callable[[Loop, Leave], Body]) -> Body:
    """Code that follows the body's path, and runs what `at_loop` gives in place of each loop.

    It ends, as the `Leave` does, where a check would fail or what follows cannot be foreseen. It
    reads each element as it is beforehand, so it may go another way than the body will.
    """
    span = body[0].span
    end = Leave(next_serial(), span)
    outer = assigned_in(body) - defined_in(body)
    own: dict[Any, Any] = {v: replace(v, serial=next_serial()) for v in outer}

    def visit(body: Body, labels: frozenset[int]) -> Iterator[Stmt]:
        for stmt in body:
            match stmt:
                case Loop():
                    yield from (new := at_loop(stmt, end))
                    if new[-1] is end:
                        return
                case Store() | Poll() | Prefetch() | Block(appends=True) | Check(deferrable=True):
                    pass
                case Atomic() | Swap():
                    yield from (let for let in alone(stmt) if isinstance(let, Let))
                case Check(condition):
                    yield If(make.negate(condition), (end,), (), span)
                case Let(value=ArrayVar()) | Assign(value=ArrayVar()):
                    yield stmt
                case Let(value=Alloc()) | Assign(ArrayVar()) | Let(ArrayVar(mutable=True)):
                    break
                case Let() | Assign():
                    yield stmt
                case If() | Block():
                    inner = labels | {stmt.label} if isinstance(stmt, Block) else labels
                    yield map_bodies(stmt, lambda own, inner=inner: tuple(visit(own, inner)))  # type: ignore[misc]
                case Leave(label) if label in labels:
                    yield stmt
                    return
                case _:
                    break
        else:
            return
        yield end

    block = Block(end.label, tuple(visit(body, frozenset())), span)
    copies = [Let(own[v], v, span) for v in sorted(own, key=lambda v: v.serial)]
    code = (*copies, *clone((block,), own))
    wanted = [v for v in free_in(code) if v in assigned_in(code)]
    kept = remove_dead_code((*code, Return(0, tuple(wanted), span)))
    return kept[:-1]
