"""Unfold the top of a recursion level by level, so that the calls below it can run in parallel.

That needs calls which do not depend on each other: those of a function that changes nothing, or
those in a `prange`. The function's own work must come wholly before its calls, and is then done on
the way down, or wholly after them, and is then done on the way back up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.ir import make
from offloom.ir.lanes import Lanes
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
    Op,
    Reenter,
    Repeat,
    Return,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.operations import OVERFLOW_TESTS
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    assigned_in,
    bodies,
    clone,
    contains,
    defined_in,
    early_exit,
    map_bodies,
    map_statements,
    operands,
    walk,
)
from offloom.ir.types import INDEX
from offloom.support.remarks import Refusal
from offloom.transform import appends
from offloom.transform.dead_code import remove_dead_code
from offloom.transform.stacks import calls_in, with_stack

_MOST_LEVELS = 24


def in_levels(
    block: Block, aliases: Aliases, enough: Expr, limit: Expr, failure: int
) -> Body | Refusal:
    """It stops unfolding at a level of `enough` calls, below which `limit` is the deepest."""
    assert block.recursion is not None
    recursion, body = block.recursion, block.body
    passed = {*recursion.parameters, *recursion.results}
    if any(isinstance(variable, ArrayVar) for variable in passed):
        return Refusal(block.span, "its calls pass or return arrays that they make")
    if contains(body, Call) or early_exit(body):
        return Refusal(block.span, "it needs Python, or keeps arrays across its calls")
    if _most_calls(body, block) < 2:
        return Refusal(block.span, "each call makes only one other")
    fork = _fork_of(block)
    if _has_effects(body, block) and fork is None:
        return Refusal(
            block.span, "it changes arrays or variables, and its calls are not in a prange"
        )
    levels = _Levels(replace(block, recursion=recursion._replace(limit=limit)), enough, failure)
    if (descent := _descent(block, aliases)) is not None:
        return levels.down_and_up(descent)
    if fork is not None and not recursion.results and _ends_with_calls(body, block):
        return levels.down()
    return Refusal(block.span, "a call depends on the result or the work of another")


def _most_calls(body: Body, block: Block) -> int:
    """Up to two, on one path. A branch that has made its calls often leaves."""
    total = most = 0
    for stmt in body:
        own = max((_most_calls(inner, block) for inner in bodies(stmt)), default=0)
        own = 2 * own if isinstance(stmt, Loop | Repeat) else own + isinstance(stmt, Reenter)
        most = max(most, total + own)
        arms = [arm for arm in bodies(stmt) if calls_in(arm, block)] if isinstance(stmt, If) else []
        total += 0 if arms and all(isinstance(arm[-1], Leave) for arm in arms) else own
    return most


def _fork_of(block: Block) -> Loop | None:
    """The `prange` that makes all the calls, one in each iteration."""
    around = [s for s in walk(block.body) if isinstance(s, Loop | Repeat) and calls_in((s,), block)]
    match around:
        case [Loop(unordered=True) as loop] if _most_calls(loop.body, block) == 1:
            return loop if calls_in(loop.body, block) == calls_in(block.body, block) else None
    return None


def _has_effects(body: Body, block: Block) -> bool:
    assert block.recursion is not None
    own = defined_in(block.body) | {*block.recursion.parameters, *block.recursion.results}
    return bool(written_in(body) - allocations(walk(block.body)).keys() or assigned_in(body) - own)


def _ends_with_calls(body: Body, block: Block) -> bool:
    """Whether nothing follows the calls but the `prange`'s other iterations."""
    first = next((at for at, stmt in enumerate(body) if calls_in((stmt,), block)), None)
    return first is None or (
        all(isinstance(stmt, Leave) for stmt in body[first + 1 :])
        and all(_ends_with_calls(inner, block) for inner in bodies(body[first]))
    )


def _descent(block: Block, aliases: Aliases) -> Body | None:
    """The part of the body that finds its calls' arguments, if it can run ahead of all else."""
    assert block.recursion is not None
    end = Leave(next_serial(), block.span)
    ahead = _up_to_the_last_call(block.body, False, {}, block, end)
    declared = (Let(variable, None, block.span) for variable in block.recursion.parameters)
    once = Loop(Var("once", INDEX), ZERO, ONE, (*declared, *ahead), block.span)
    late = Lanes(once, frozenset(block.recursion.results))
    if _has_effects(ahead, block) or late.varies(*block.recursion.parameters):
        return None
    lost: list[Stmt] = []

    def without_results(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Let | Assign):
            yield from [stmt] * (not late.varies(stmt.variable))
        elif not late.varies(*operands(stmt)):
            yield stmt
        elif not (any(bodies(stmt)) or isinstance(stmt, Check | If | Loop)) or _matters(stmt):
            lost.append(stmt)

    kept = Block(end.label, map_statements(ahead, without_results), block.span)
    *needed, _ = remove_dead_code((kept, Return(0, block.recursion.parameters, block.span)))
    read = {access.array for access in accesses_in(tuple(needed))}
    written = written_in(block.body) - allocations(walk(block.body)).keys()
    is_stale = any(aliases.may_touch(a, b) for a in read for b in written)
    return None if lost or is_stale else tuple(needed)


def _matters(stmt: Stmt) -> bool:
    """Of a statement that looks at results: whether later calls may rely on it."""
    if isinstance(stmt, Check):
        is_overflow = isinstance(stmt.condition, Op) and stmt.condition.name in OVERFLOW_TESTS
        return not (stmt.deferrable or is_overflow)
    return contains([stmt], Reenter | Return) or early_exit((stmt,)) is not None


def _up_to_the_last_call(
    body: Body, after: bool, labels: dict[int, bool], block: Block, end: Leave
) -> Body:
    """`after` and `labels` say whether a call can come after the body, and after each block."""

    def reaches(body: Body, after: bool) -> list[bool]:
        """For each place in the body, its end included."""
        found = [after]
        for stmt in reversed(body):
            if isinstance(stmt, Leave | Return):
                found.append(isinstance(stmt, Leave) and labels[stmt.label])
                continue
            labels.update({stmt.label: found[-1]} if isinstance(stmt, Block) else {})
            inner = [reaches(own, again(stmt, found[-1]))[0] for own in bodies(stmt)]
            goes_on = found[-1] and not isinstance(stmt, If | Block)
            found.append(isinstance(stmt, Reenter) or any(inner) or goes_on)
        return found[::-1]

    def again(stmt: Stmt, after: bool) -> bool:
        repeats = isinstance(stmt, Loop | Repeat)
        jumps = (labels.get(s.label, False) for s in walk([stmt]) if isinstance(s, Leave))
        return after or (repeats and (bool(calls_in((stmt,), block)) or any(jumps)))

    kept: list[Stmt] = []
    places = reaches(body, after)
    for stmt, is_ahead, follows in zip(body, places, places[1:], strict=False):
        if not is_ahead:
            return *kept, replace(end)
        inside = partial(
            _up_to_the_last_call, after=again(stmt, follows), labels=labels, block=block, end=end
        )
        kept.append(map_bodies(stmt, inside))
    return tuple(kept)


class _Levels:
    """`calls` has the arguments of all the levels' calls, and `starts` where each level begins."""

    def __init__(self, block: Block, enough: Expr, failure: int) -> None:
        assert block.recursion is not None
        self.block, self.recursion = block, block.recursion
        self.enough, self.failure = enough, failure
        self.code = code = Sketch(block.span)
        self.parameters = [v for v in self.recursion.parameters if isinstance(v, Var)]
        self.results = [v for v in self.recursion.results if isinstance(v, Var)]
        self.starts = code.array(
            "starts", INDEX, [const(_MOST_LEVELS + 2)], "global", failure=failure
        )
        self.level = code.mutable("level", ZERO)

    def _list(self) -> appends.Growing:
        """With one more column than there are parameters."""
        types = [*(v.type for v in self.parameters), INDEX]
        columns = [ArrayVar("calls", make.dense_type(type, [ONE]), mutable=True) for type in types]
        self.code.emit(*(Let(column, None, self.code.span) for column in columns))
        return appends.Growing(self.code.mutable("length", ZERO), tuple(columns))

    def _appending(self, calls: appends.Growing) -> Body:
        code = Sketch(self.block.span)
        values = [code.let(v.name, v) for v in self.parameters]
        with code.aside() as body:
            appends.reserve(code, calls, ONE, self.failure, few=True)
            for column, value in zip(calls.columns, [*values, ZERO], strict=True):
                code.store(column, [calls.used], value)
            code.assign(calls.used, make.add(calls.used, ONE))
        return *code.body, Block(next_serial(), tuple(body), code.span, appends=True)

    def _fixed(self, calls: appends.Growing) -> list[ArrayVar]:
        columns = [ArrayVar("calls", column.type) for column in calls.columns]
        self.code.emit(
            *(Let(*pair, self.code.span) for pair in zip(columns, calls.columns, strict=True))
        )
        return columns

    def _each(
        self,
        columns: list[ArrayVar],
        first: Expr,
        end: Expr,
        run: Callable[[Expr], object],
        **marks: Any,
    ) -> None:
        """A loop over calls, each with parameters and results of its own."""
        code = self.code
        with code.loop("call", first, end, reductions=(), **marks) as call:
            with code.aside() as body:
                for variable, column in zip(self.parameters, columns, strict=False):
                    code.emit(Let(variable, Load(column, (call,)), code.span))
                code.emit(*(Let(variable, None, code.span) for variable in self.results))
                run(call)
            code.emit(*clone(tuple(body)))

    def _with_calls(self, body: Body, new: Callable[[], Body]) -> Body:
        """A loop around them keeps its order, in which the calls are listed."""

        def visit(body: Body) -> Iterator[Stmt]:
            for stmt in body:
                if isinstance(stmt, Reenter):
                    yield from new()
                elif calls_in((stmt,), self.block):
                    own = map_bodies(stmt, lambda inner: tuple(visit(inner)))
                    yield replace(own, unordered=False) if isinstance(own, Loop) else own
                else:
                    yield stmt

        return tuple(visit(body))

    def _unfold(self, body: Body, in_parallel: bool) -> tuple[list[ArrayVar], Expr, Expr]:
        """Gives the list of calls, and where its last level lies."""
        code, span, done = self.code, self.code.span, next_serial()
        calls, first = self._list(), code.mutable("first", ZERO)
        code.emit(*self._appending(calls))
        with code.aside() as step:
            start, end = code.let("first", first), code.let("end", calls.used)
            code.store(self.starts, [self.level], start)
            size, is_deep = make.sub(end, start), make.equal(self.level, const(_MOST_LEVELS))
            is_last = make.any_of(make.equal(size, ZERO), make.at_most(self.enough, size), is_deep)
            code.emit(If(is_last, (Leave(done, span),), (), span))
            columns, below = self._fixed(calls), self._list()

            def run(call: Expr) -> None:
                if not in_parallel:
                    code.store(columns[-1], [call], make.add(end, below.used))
                code.emit(*self._with_calls(body, lambda: self._appending(below)))

            self._each(columns, start, end, run, unordered=in_parallel, tasks=in_parallel)
            count = code.let("count", below.used)
            appends.reserve(code, calls, count, self.failure, few=True)
            for column, new in zip(calls.columns, below.columns, strict=True):
                appends.copy_items(code, column, end, new, count, few=True)
            code.assign(calls.used, make.add(end, count))
            code.assign(first, end)
            code.assign(self.level, make.add(self.level, ONE))
        code.emit(Block(done, (Repeat(tuple(step), span),), span))
        return self._fixed(calls), code.let("first", first), code.let("end", calls.used)

    def down(self) -> Body:
        columns, first, end = self._unfold(self.block.body, in_parallel=True)
        whole = with_stack(self.block, self.failure, self.code.let("depth", self.level))
        self._each(
            columns, first, end, lambda _: self.code.emit(*whole), unordered=True, tasks=True
        )
        return self.code.body

    def down_and_up(self, descent: Body) -> Body:
        code, marks = self.code, {"unordered": True, "tasks": True}
        columns, first, end = self._unfold(descent, in_parallel=False)
        depth = code.let("depth", self.level)
        outputs = {
            v: code.array(v.name, v.type, [end], "global", failure=self.failure)
            for v in self.results
        }

        def finishing(call: Expr, body: Body) -> None:
            code.emit(*body)
            for variable, output in outputs.items():
                code.store(output, [call], variable)

        def from_results(call: Expr) -> None:
            child = code.mutable("child", Load(columns[-1], (call,)))

            def look_up() -> Body:
                taken = (Assign(v, Load(own, (child,)), code.span) for v, own in outputs.items())
                return *taken, Assign(child, make.add(child, ONE), code.span)

            finishing(call, self._with_calls(self.block.body, look_up))

        whole = with_stack(self.block, self.failure, depth)
        self._each(columns, first, end, lambda call: finishing(call, whole), **marks)
        with code.loop("height", ZERO, depth) as height:
            above = make.sub(depth, height)
            low, high = (
                code.let("bound", Load(self.starts, (at,))) for at in (make.sub(above, ONE), above)
            )
            is_heavy = _has_effects(self.block.body, self.block)
            self._each(columns, low, high, from_results, unordered=is_heavy, tasks=is_heavy)
        for variable, output in outputs.items():
            code.assign(variable, Load(output, (ZERO,)))
        return code.body
