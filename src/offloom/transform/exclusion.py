"""Spell out what the iterations of a parallel loop must do in turn: critical blocks, and output."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import NamedTuple

from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Call,
    Check,
    If,
    Leave,
    Loop,
    Repeat,
    Stmt,
    Swap,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import contains, map_bodies, map_statements
from offloom.ir.types import F64, I64, INDEX

LOG_WORDS = 1 << 20


class Log(NamedTuple):
    """Words of memory: how many are in use, and then each call's outcome, count and values."""

    integers: ArrayVar
    floats: ArrayVar
    drain: int
    """The outcome that makes the calls."""
    overflow: int


def with_lock(body: Body, critical: Set[int], lock: ArrayVar) -> Body:
    """The lock is released within the loop that takes it, for devices whose lanes run in step."""

    def change(stmt: Stmt) -> Stmt:
        if not (isinstance(stmt, Block) and stmt.label in critical):
            return map_bodies(stmt, lambda inner: tuple(map(change, inner)))
        free, taken, span = const(0, lock.type.element), const(1, lock.type.element), stmt.span
        seen, unused = (Var("lock", free.type) for _ in range(2))
        release = Swap(unused, lock, (ZERO,), taken, free, span)
        inside = (*stmt.body, release, Leave(stmt.label, span))
        attempt = Swap(seen, lock, (ZERO,), free, taken, span)
        loop = Repeat((attempt, If(make.equal(seen, free), inside, (), span)), span)
        return Block(stmt.label, (loop,), span)

    return tuple(map(change, body))


def with_log(body: Body, log: Log) -> Body:
    """Calls in parallel loops are noted, and made once the loop has ended."""
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Loop) and stmt.parallel and contains(stmt.body, Call):
            result += map_statements((stmt,), lambda inner: _noted(inner, log))
            result.append(Call(log.drain, (), (), (), "output", stmt.span, "output"))
        else:
            result.append(map_bodies(stmt, lambda inner: with_log(inner, log)))
    return tuple(result)


def _noted(call: Stmt, log: Log) -> Iterable[Stmt]:
    if not isinstance(call, Call):
        return (call,)
    code, end, span = Sketch(call.span), next_serial(), call.span
    words = [const(call.outcome), const(len(call.values)), *call.values]
    used, seen = code.mutable("used", const(0, I64)), Var("seen", I64)
    grown = make.add(used, const(len(words), I64))
    attempt = (
        Check(make.less(grown, const(LOG_WORDS, I64)), log.overflow, (), span),
        Swap(seen, log.integers, (ZERO,), used, grown, span),
        If(make.equal(seen, used), (Leave(end, span),), (), span),
        Assign(used, seen, span),
    )
    code.emit(Block(end, (Repeat(attempt, span),), span))
    start = code.let("start", make.add(make.cast(used, INDEX), ONE))
    for at, word in enumerate(words):
        assert not isinstance(word, ArrayVar)
        array = log.floats if word.type is F64 else log.integers
        code.store(array, [make.add(start, const(at))], make.cast(word, array.type.element))
    return code.body
