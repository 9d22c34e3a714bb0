"""Turn a recursive block into a loop with a stack of its own.

`resume` is zero while the body runs forwards. After a return it names the call to go on from, and
all that comes before that call is skipped. Only the statements around calls are taken apart; runs
of others stay as they are, for the passes that follow.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from offloom.analysis.aliasing import with_sources
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Call,
    Check,
    Expr,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Reenter,
    Repeat,
    Stmt,
    Var,
    Variable,
    View,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import free_in, introduced, map_bodies, map_statements, substitute, walk
from offloom.ir.types import I64, INDEX, ScalarType


def calls_in(body: Body, block: Block) -> list[Reenter]:
    return [s for s in walk(body) if isinstance(s, Reenter) and s.label == block.label]


def with_stack(block: Block, failure: int, depth: Expr = ZERO) -> Body:
    """`depth` calls are under way already."""
    return _Machine(block, failure, depth).statements


class _Machine:
    def __init__(self, block: Block, failure: int, depth: Expr) -> None:
        assert block.recursion is not None
        self.block, self.failure, self.span = block, failure, block.span
        self.outcome, self.code = block.recursion.outcome, Sketch(block.span)
        self.room = self.code.let(
            "room", make.op("max", make.sub(block.recursion.limit, depth), ONE)
        )
        self.top, self.resume = self.code.mutable("top", ZERO), self.code.mutable("resume", ZERO)
        self.again, self.homes = next_serial(), dict[Any, Any]()
        self.stacks: dict[ScalarType, ArrayVar] = {}
        self.widths: Counter[ScalarType] = Counter()
        self.body = map_statements(block.body, self._without_counted_loops)
        self.numbers = {call: n for n, call in enumerate(calls_in(self.body, block), 1)}
        self.statements = self._whole() if self.numbers else block.body

    def _whole(self) -> Body:
        code, span, done = self.code, self.span, next_serial()
        step = Sketch(span)
        step.emit(*self._lowered(self.body, [], set()))
        step.emit(If(make.equal(self.top, ZERO), (Leave(done, span),), (), span))
        step.assign(self.top, make.sub(self.top, ONE))
        first = Load(self._stack(INDEX), (self.top, ZERO)) if len(self.numbers) > 1 else ONE
        step.assign(self.resume, first)
        made: dict[Any, Any] = {
            stack: code.array(
                "stack", type, [self.room, const(self.widths[type])], "global", failure=self.failure
            )
            for type, stack in self.stacks.items()
        }
        code.emit(*(Let(home, None, span) for home in self.homes.values()))
        loop = Repeat((Block(self.again, substitute(step.body, made), span),), span)
        return *code.body, Block(done, (loop,), span)

    def _stack(self, type: ScalarType) -> ArrayVar:
        """A stand-in, until its width is known."""
        if type not in self.stacks:
            self.stacks[type] = ArrayVar("stack", make.dense_type(type, [self.room, self.room]))
        return self.stacks[type]

    def _without_counted_loops(self, stmt: Stmt) -> Body:
        """And with the conditions around calls in variables."""
        if not isinstance(stmt, Loop | If) or not calls_in((stmt,), self.block):
            return (stmt,)
        code, span, end = Sketch(stmt.span), stmt.span, next_serial()
        if isinstance(stmt, If):
            condition = code.mutable("taken", stmt.condition)
            return *code.body, replace(stmt, condition=condition)
        counter, stop = code.mutable("counter", stmt.start), code.let("stop", stmt.stop)
        head = (
            If(make.at_most(stop, counter), (Leave(end, span),), (), span),
            Let(stmt.index, counter, span),
            Assign(counter, make.add(stmt.index, ONE), span),
        )
        return *code.body, Block(end, (Repeat((*head, *stmt.body), span),), span)

    def _lowered(self, body: Body, scope: list[Variable], later: set[Variable]) -> Body:
        """`scope` has what the call has defined so far, and `later` what is used after the body."""
        result: list[Stmt] = []
        scope, at = list(scope), 0
        for has_calls, group in groupby(body, lambda stmt: bool(calls_in((stmt,), self.block))):
            for piece in [(stmt,) for stmt in group] if has_calls else [tuple(group)]:
                at += len(piece)
                rest = later | set(free_in(body[at:]))
                if has_calls:
                    result += self._around_calls(piece[0], scope, rest)
                    continue
                kept = [v for stmt in piece for v in introduced(stmt) if v in rest]
                run = self._run(piece, kept)
                result.append(If(make.equal(self.resume, ZERO), run, (), self.span))
                scope += kept
        return tuple(result)

    def _run(self, run: Body, kept: list[Variable]) -> Body:
        """It starts from copies of what earlier runs left, and leaves what later ones need."""
        names: dict[Any, Any] = {}
        before, after = Sketch(self.span), Sketch(self.span)
        for variable in (v for v in free_in(run) if v in self.homes):
            home = self.homes[variable]
            names[variable] = home if variable.mutable else replace(variable, serial=next_serial())
            before.emit(*[Let(names[variable], home, self.span)] * (not variable.mutable))
        for variable in kept:
            self.homes[variable] = replace(variable, mutable=True, serial=next_serial())
            after.emit(Assign(self.homes[variable], variable, self.span))
        ends = run and isinstance(run[-1], Leave)
        return *before.body, *substitute(run, names), *(() if ends else after.body)

    def _around_calls(self, stmt: Stmt, scope: list[Variable], later: set[Variable]) -> Body:
        if isinstance(stmt, Reenter):
            return self._call(stmt, [self.homes[v] for v in scope if v in later])
        code, resume = Sketch(stmt.span), self.resume
        later = later | set(free_in((stmt,))) if isinstance(stmt, Repeat) else later
        lowered = map_bodies(stmt, lambda inner: self._lowered(inner, scope, later))
        if isinstance(stmt, If) and isinstance(lowered, If):
            taken = self.homes[stmt.condition]
            is_first = make.at_most(resume, self._last(stmt.then))
            lowered = replace(
                lowered, condition=make.select(make.equal(resume, ZERO), taken, is_first)
            )
        with code.when(make.at_most(resume, self._last((stmt,)))):
            code.emit(lowered)
        return code.body

    def _last(self, body: Body) -> Expr:
        return const(max((self.numbers[call] for call in calls_in(body, self.block)), default=0))

    def _call(self, call: Reenter, live: list[Variable]) -> Body:
        span, number = call.span, const(self.numbers[call])
        save, restore, used = Sketch(span), Sketch(span), Counter[ScalarType]()

        def room_for(type: ScalarType, count: int = 1) -> Load:
            used[type] += count
            self.widths |= used
            return Load(self._stack(type), (self.top, const(used[type] - count)))

        save.emit(Check(make.less(make.add(self.top, ONE), self.room), self.outcome, (), span))
        if len(self.numbers) > 1:
            place = room_for(INDEX)
            save.store(place.array, place.indices, number)
        for variable in live:
            if isinstance(variable, Var):
                place = room_for(variable.type)
                save.store(place.array, place.indices, variable)
                restore.assign(variable, place)
            else:
                self._set_aside(variable, room_for(I64, 2 + 2 * variable.type.ndim), save, restore)
        save.assign(self.top, make.add(self.top, ONE))
        save.emit(Leave(self.again, span))
        restore.assign(self.resume, ZERO)
        return (
            If(make.equal(self.resume, ZERO), save.body, (), span),
            If(make.equal(self.resume, number), restore.body, (), span),
        )

    def _set_aside(self, array: ArrayVar, place: Load, save: Sketch, restore: Sketch) -> None:
        def note(code: Sketch) -> ArrayVar:
            words = const(2 + 2 * array.type.ndim)
            row = ArrayVar("note", make.dense_type(I64, [words]))
            code.emit(Let(row, View(place.array, place.indices, (words,), (ONE,)), code.span))
            return row

        row, span = note(save), save.span
        save.emit(Call(self.failure, (row, array), (), (row,), "keep", span, native="keep"))
        taken, values = ArrayVar(array.name, array.type), (note(restore), *self._kin(array))
        restore.emit(Call(self.failure, values, (taken,), (), "take", span, "view", "take"))
        restore.emit(Assign(array, taken, span))

    def _kin(self, home: ArrayVar) -> Iterator[ArrayVar]:
        """The arrays in scope with which it may have shared memory when it was set aside."""

        def origins(array: ArrayVar) -> set[ArrayVar]:
            return with_sources([array], self.body)

        (own,) = (origins(v) for v, kept in self.homes.items() if kept is home)
        outer = {v: v for v in free_in(self.body) if isinstance(v, ArrayVar)}
        for variable, name in (outer | self.homes).items():
            if isinstance(variable, ArrayVar) and not own.isdisjoint(origins(variable)):
                yield name
