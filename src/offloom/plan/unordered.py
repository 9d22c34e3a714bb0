"""Parallel loops that have atomic operations, or that append to lists.

The passes for plain loops know neither, so such a loop waits in a `Call` until it is lowered.
Anywhere else one thread does those things, as plain loads and stores.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reductions_if_parallel, scalar_reductions
from offloom.ir.atomics import alone
from offloom.ir.nodes import (
    Alloc,
    Assign,
    Atomic,
    Body,
    Call,
    Function,
    Let,
    Load,
    Loop,
    Reduction,
    Stmt,
    Swap,
    Var,
)
from offloom.ir.traverse import (
    allocations,
    bodies,
    contains,
    defined_in,
    free_in,
    has_loop,
    map_bodies,
    map_statements,
    used_in,
    walk,
)
from offloom.plan import loops
from offloom.plan.planner import Planner
from offloom.support.remarks import Refusal, quoted
from offloom.transform import appends
from offloom.transform.enclose import enclosed, for_one_thread, opened
from offloom.transform.localise import localise
from offloom.transform.simplify import simplify
from offloom.transform.unroll import is_short

_SHORT = 8


def _is_special(stmt: Stmt) -> bool:
    return isinstance(stmt, Atomic | Swap) or appends.is_append(stmt)


def _plain(stmt: Stmt) -> Body:
    return appends.unwrapped(stmt) if appends.is_append(stmt) else alone(stmt)


def isolate_unordered(function: Function, planner: Planner) -> Function:
    if not any(map(_is_special, walk(function.body))):
        return function
    given = function
    needs_more = contains(given.body, Atomic | Swap) or any(
        isinstance(stmt, Loop) and stmt.unordered and _is_shared(stmt) for stmt in walk(given.body)
    )
    function = simplify(replace(function, body=localise(function.body, {}, set(), set())))
    used = set(used_in(function.body))

    def without_unused(stmt: Stmt) -> Iterator[Stmt]:
        yield (
            replace(stmt, variable=None)
            if isinstance(stmt, Atomic) and stmt.variable not in used
            else stmt
        )

    function = replace(function, body=map_statements(function.body, without_unused))
    function = loops.hoist_checks(loops.expose_reductions(function, planner), planner)
    facts, aliases, hidden = Facts.at_entry(function), Aliases(function), list[Loop]()

    def marked_if_parallel(loop: Loop, around: tuple[Loop, ...]) -> Loop | None:
        if loop.unordered:
            return _declared(loop, facts, aliases, planner) if _is_shared(loop) else None
        if not appends.lists_of(loop):
            return None
        obstacle = _obstacle_to_own_lists(loop, around, planner)
        if marked := None if obstacle else _declared(loop, facts, aliases, planner):
            return marked
        planner.obstacles_to_appends[loop.span] = obstacle or planner.obstacles[loop.span]
        return None

    def visit(body: Body, around: tuple[Loop, ...] = ()) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            inner = partial(visit, around=around)
            if isinstance(stmt, Loop):
                if marked := marked_if_parallel(stmt, around):
                    hidden.append(marked)
                    result += enclosed(marked, aliases, function.out_of_memory, "pure")
                    continue
                if _is_shared(stmt):
                    stmt = replace(stmt, unordered=False)
                    facts.symbols.undefine(defined_in([stmt]))
                inner = partial(visit, around=(*around, stmt))
            result += _plain(descend(stmt, facts, inner) if bodies(stmt) else stmt)
        return tuple(result)

    body = visit(function.body)
    if hidden or needs_more:
        return replace(function, body=body)
    return replace(given, body=map_statements(given.body, _plain))


def _obstacle_to_own_lists(loop: Loop, around: tuple[Loop, ...], planner: Planner) -> str | None:
    """Why a plain loop that appends would not gain from threads, or would lose in a call."""
    if planner.gpu or planner.has_ranks:  # A call would have them send whole arrays.
        return "its appends must keep their order"
    if loop.span in planner.recursions or is_short(loop, _SHORT):
        return "too small for threads to pay"
    rest = appends.without_appends(loop).body
    may_be_parallel = (not isinstance(scalar_reductions(o, False), Refusal) for o in around)
    if around and (not has_loop(rest) or any(may_be_parallel)):
        return f"it appends within the loop of line {around[-1].span.line}"
    busy = {s.index for s in walk(loop.body) if isinstance(s, Loop) and appends.lists_of(s)}
    for stmt in walk(rest):
        if isinstance(stmt, Atomic | Swap) or (isinstance(stmt, Loop) and stmt.unordered):
            return f"it appends in order, and {quoted(stmt.span)} has none"
        if isinstance(stmt, Loop) and stmt.index not in busy and not is_short(stmt, _SHORT):
            return f"it appends, and {quoted(stmt.span)} has a loop of its own"
        if isinstance(stmt, Let | Assign) and isinstance(stmt.value, Alloc):
            return f"it appends, and {quoted(stmt.span)} makes an array"
    return None


def _is_shared(loop: Loop) -> bool:
    """Whether its iterations do such things to what they have in common."""
    atomics = (stmt for stmt in walk(loop.body) if isinstance(stmt, Atomic | Swap))
    made = allocations(walk(loop.body))
    return bool(appends.lists_of(loop)) or any(a.array not in made for a in atomics)


def _reductions(
    loop: Loop, facts: Facts, aliases: Aliases, planner: Planner
) -> tuple[Reduction, ...] | Refusal:
    """Of the rest of the loop."""

    def as_read(stmt: Stmt) -> Iterator[Stmt]:
        if not isinstance(stmt, Atomic | Swap):
            yield stmt
        else:
            yield from (
                Let(Var("operand", own.type), own, stmt.span)
                for own in (stmt.value, getattr(stmt, "expected", stmt.value))
            )
            yield Let(
                stmt.variable or Var("old", stmt.value.type),
                Load(stmt.array, stmt.indices),
                stmt.span,
            )

    rest = appends.without_appends(loop)
    lists = {own for items in appends.lists_of(loop) for own in (items.used, *items.columns)}
    if not lists.isdisjoint(free_in((rest,))):
        return Refusal(loop.span, "it looks at a list that it appends to, or a raise would show it")
    facts.symbols.undefine(defined_in([loop]))
    rest = replace(rest, body=map_statements(rest.body, as_read))
    return reductions_if_parallel(rest, facts, aliases, planner.options.exact)


def _declared(loop: Loop, facts: Facts, aliases: Aliases, planner: Planner) -> Loop | None:
    found = _reductions(loop, facts, aliases, planner)
    if isinstance(found, Refusal):
        loops.refuse_race(loop, found)
        planner.obstacles[loop.span] = found.reason
        return None

    def inner(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop) and stmt.unordered:
            own = _reductions(stmt, facts, aliases, planner)
            if not isinstance(own, Refusal):
                stmt = replace(stmt, parallel=True, declared=True, reductions=own)
        yield stmt

    body = map_statements(loop.body, inner)
    return replace(loop, body=body, parallel=True, declared=True, reductions=found)


def open_for_the_device(function: Function, planner: Planner) -> Function:
    def is_closed(stmt: Stmt) -> bool:
        return isinstance(stmt, Call) and stmt.kernel is not None and stmt.effect != "device"

    if not any(map(is_closed, walk(function.body))):
        return function
    aliases = Aliases(function)

    def change(stmt: Stmt) -> Body:
        if not (isinstance(stmt, Call) and is_closed(stmt)):
            return (stmt,)
        before, loop, after = opened(stmt)
        body = appends.with_counters(loop, aliases, function.out_of_memory)
        if isinstance(body, Refusal):
            planner.remark(loop.span, "host", body.reason)
            return (stmt,)
        return (
            *before,
            *map_statements(body, appends.unwrapped),
            *after,
        )

    return replace(function, body=map_statements(function.body, change))


def leave_to_the_host(function: Function, planner: Planner) -> Function:
    """What has not become a kernel after all."""

    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            is_declared = isinstance(stmt, Loop) and stmt.declared
            if is_declared or _is_special(stmt):
                yield from for_one_thread((stmt,))
            else:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))

    return replace(function, body=tuple(visit(function.body)))
