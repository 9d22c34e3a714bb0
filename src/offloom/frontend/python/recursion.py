"""Functions that call themselves.

Such a function is inlined once, as a block that its own calls enter again. What every call passes
on unchanged needs no storage, and views of one array travel as their bounds.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from offloom.frontend.python import arrays, boxing, flow, lists, numbers, windows
from offloom.frontend.python.context import Context, Restart, Unreachable
from offloom.frontend.python.scopes import Frame
from offloom.frontend.python.slots import Form, Slot
from offloom.frontend.python.values import (
    PY_INT,
    Closure,
    Compound,
    Deferred,
    Items,
    List,
    Static,
    Value,
    cases_of,
)
from offloom.ir import make
from offloom.ir.nodes import Block, Expr, Let, Recursion, Reenter, Variable, next_serial
from offloom.support.schedule import DEEPEST, DEEPEST_IN_A_KERNEL

Arguments = dict[str, Value]

_DEEPEST_EXPORTED = 1000
"""As in Python, by default."""


@dataclass
class Plan:
    """What is known of one call from outside. It outlives a restart."""

    is_recursive: bool = False


@dataclass
class _Notes:
    changing: dict[str, set[int] | None] = field(default_factory=dict)
    """The parameters that some call changes; for a view of one array, which of its numbers."""
    forms: dict[Hashable, Form] = field(default_factory=dict)


def is_planned(ctx: Context, frame: Frame) -> bool:
    return ctx.memory.recall(frame.key, Plan).is_recursive


def plan(ctx: Context, first: Frame) -> None:
    """Starts again, knowing that the call of this frame comes back to its function."""
    ctx.memory.recall(first.key, Plan).is_recursive = True
    raise Restart


def of_function(frame: Frame) -> Frame:
    """Itself, unless it is a comprehension's."""
    return of_function(frame.parent) if frame.scope.is_comprehension and frame.parent else frame


def is_same_function(first: Frame, second: Frame) -> bool:
    alike = first.scope is second.scope and first.parent == second.parent
    return alike and first.function.obj is second.function.obj


def enter(
    ctx: Context, frame: Frame, given: Arguments, inline: Callable[[Frame, Arguments], Value]
) -> Value:
    notes = ctx.memory.recall(frame.key, _Notes)
    given = {name: arrays.settle(ctx, value, name) for name, value in given.items()}
    results: list[Value] = []

    def attempt(carried: flow.Carried) -> None:
        own = replace(frame, serial=next_serial(), loops=[])
        results.append(Activation(ctx, own, given, notes, carried).run(inline))

    flow.carrying(ctx, frame.key, frozenset(), frozenset(), attempt)
    return results[-1]


class Activation:
    """One attempt at translating the function, with what earlier ones have learnt."""

    def __init__(
        self, ctx: Context, frame: Frame, given: Arguments, notes: _Notes, carried: flow.Carried
    ) -> None:
        self.ctx, self.frame, self.given = ctx, frame, given
        self.notes, self.carried, self.label = notes, carried, next_serial()
        self.slots = {name: self._slot(name, self._key(name), False) for name in notes.changing}
        self.result = self._slot("result", None, True)

    def _key(self, name: str) -> Hashable:
        numbers = self.notes.changing[name]
        return name, None if numbers is None else frozenset(numbers)

    def _slot(self, name: str, key: Hashable, read_first: bool) -> Slot:
        form = self.notes.forms.setdefault(key, Form())
        return Slot(self.ctx, name, form, self.carried.mark, True, read_first)

    def run(self, inline: Callable[[Frame, Arguments], Value]) -> Value:
        ctx, span, limit = self.ctx, self.ctx.span, self._limit()
        outcome, _ = ctx.failure(RecursionError, "maximum recursion depth exceeded")
        with ctx.nested() as passing:
            self._pass(self.given)
        before, returns = dict(ctx.variables), False
        ctx.recursions.append(self)
        try:
            with ctx.repeated() as body, suppress(Unreachable):
                self._forget()
                value = arrays.settle(ctx, inline(self.frame, self._received()), "result")
                self.result.write(self._movable(value, None, "returned"))
                returns = True
        finally:
            ctx.recursions.pop()
        ctx.variables, ctx.span = before, span
        self.carried.stale |= any(slot.stale for slot in (*self.slots.values(), self.result))
        parameters, results = self._declare(*self.slots.values()), self._declare(self.result)
        recursion = Recursion(parameters, results, limit, outcome)
        ctx.emit(*passing, Block(self.label, tuple(body), span, recursion=recursion))
        if not returns:
            ctx.stop(outcome, ())
        return self._returned()

    def _declare(self, *slots: Slot) -> tuple[Variable, ...]:
        lets = [let for slot in slots for let in slot.declarations() if isinstance(let, Let)]
        self.ctx.emit(*lets)
        return tuple(let.variable for let in lets)

    def _limit(self) -> Expr:
        ctx = self.ctx
        most = DEEPEST_IN_A_KERNEL if ctx.gpu and ctx.loop_depth else DEEPEST
        if ctx.options.standalone:
            return make.const(min(most, _DEEPEST_EXPORTED))
        (limit,) = boxing.call_once(ctx, Deferred((Static(sys.getrecursionlimit),)), PY_INT)
        return make.op("min", numbers.as_index(ctx, limit), make.const(most))

    def call_again(self, given: Arguments) -> Value:
        ctx = self.ctx
        given = {name: arrays.settle(ctx, value, name) for name, value in given.items()}
        if [name for name, value in given.items() if self._learn(name, value)]:
            self.carried.stale = True
            raise Unreachable
        self._pass(given)
        ctx.emit(Reenter(self.label, ctx.span))
        if not self.notes.forms[None].examples:
            ctx.stop(*ctx.failure(RecursionError, "maximum recursion depth exceeded"))
        return self._returned()

    def _returned(self) -> Value:
        self._forget()
        return arrays.settle(self.ctx, self.result.read(), "result")

    def _forget(self) -> None:
        """Whatever another call may have changed."""
        ctx = self.ctx
        ctx.oracle.forget()
        ctx.known.forget_all()
        for cell in self.carried.cells:
            flow.assign(ctx, cell, ctx.pinned[cell].read(), born=self.carried.mark)

    # --- Arguments ---

    def _learn(self, name: str, value: Value) -> bool:
        """Whether more of the parameter changes than was thought."""
        first, changing = self.given[name], self.notes.changing
        known = changing.get(name, set())
        if known is None or value == first:
            return False
        different = windows.differences(first, value)
        needed = None if different is None else known | different
        changing[name] = needed
        return needed != known

    def _pass(self, given: Arguments) -> None:
        for name, slot in self.slots.items():
            value, which = given[name], self.notes.changing[name]
            if which is None:
                slot.write(self._movable(value, name, "passed on"))
            else:
                slot.write(windows.numbers(value, which))

    def _received(self) -> Arguments:
        values = dict(self.given)
        for name, slot in self.slots.items():
            value, which = arrays.settle(self.ctx, slot.read(), name), self.notes.changing[name]
            values[name] = value if which is None else windows.moved(values[name], which, value)
        return values

    def _movable(self, value: Value, name: str | None, verb: str) -> Value:
        for part in _parts(value):
            if isinstance(part, Closure) and part.parent.serial >= self.frame.serial:
                self.ctx.refuse(
                    f"a function that is defined in a recursive one cannot be {verb}",
                    "Define it outside, and pass it what it needs.",
                )
        if not any(isinstance(case, List | Items) for _, case in cases_of(value)):
            return value
        site = self.frame.key, name
        return flow.by_case(self.ctx, lambda case: lists.of_one_type(self.ctx, case, site), value)


def _parts(value: Value) -> Iterator[Value]:
    for _, case in cases_of(value):
        yield case
        for item in case.items if isinstance(case, Compound) else ():
            yield from _parts(item)
