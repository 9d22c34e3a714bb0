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
    map_bodies,
    map_statements,
    used_in,
    walk,
)
from offloom.plan import loops
from offloom.plan.planner import Planner
from offloom.support.remarks import Refusal
from offloom.transform import appends
from offloom.transform.enclose import enclosed, for_one_thread, opened
from offloom.transform.localise import localise
from offloom.transform.simplify import simplify
from offloom.transform.unroll import is_short

_SHORT = 8


def _is_special(stmt: Stmt) -> bool:
    return isinstance(stmt, Atomic | Swap) or appends.is_append(stmt)


def _plain(stmt: Stmt) -> Body:
    return bodies(stmt)[0] if appends.is_append(stmt) else alone(stmt)


def isolate_unordered(function: Function, planner: Planner) -> Function:
    if not any(map(_is_special, walk(function.body))):
        return function
    given = function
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

    def visit(body: Body, is_alone: bool) -> Body:
        """`is_alone` if no loop around it may still become parallel, which a call would prevent."""
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            if isinstance(stmt, Loop) and (
                _is_shared(stmt) if stmt.unordered else is_alone and _collects(stmt)
            ):
                if marked := _declared(stmt, facts, aliases, planner):
                    hidden.append(marked)
                    result += enclosed(marked, aliases, function.out_of_memory, "pure")
                    continue
                stmt = replace(stmt, unordered=False)
                facts.symbols.undefine(defined_in([stmt]))
            inside = is_alone and (not isinstance(stmt, Loop) or _is_serial(stmt))
            inner = partial(visit, is_alone=inside)
            result += _plain(descend(stmt, facts, inner) if bodies(stmt) else stmt)
        return tuple(result)

    # A call takes whole arrays, of which a device or a rank might send only a part.
    body = visit(function.body, not (planner.gpu or planner.has_ranks or planner.recursions))
    if hidden or contains(given.body, Atomic | Swap):
        return replace(function, body=body)
    return replace(given, body=map_statements(given.body, _plain))


def _is_serial(loop: Loop) -> bool:
    return isinstance(scalar_reductions(loop, exact=False), Refusal)


def _collects(loop: Loop) -> bool:
    """Whether a plain loop that appends would gain from threads, and lose nothing in a call."""
    if not appends.lists_of(loop) or is_short(loop, _SHORT):
        return False
    rest = appends.without_appends(loop).body
    busy = {s.index for s in walk(loop.body) if isinstance(s, Loop) and appends.lists_of(s)}
    inner = (s for s in walk(rest) if isinstance(s, Loop) and s.index not in busy)
    return (
        all(is_short(own, _SHORT) for own in inner)
        and not contains(rest, Atomic | Swap)
        and not any(isinstance(s, Loop) and s.unordered for s in walk(rest))
        and not any(isinstance(s, Let | Assign) and isinstance(s.value, Alloc) for s in walk(rest))
    )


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
        return Refusal(loop.span, "it looks at a list that it appends to")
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
            *map_statements(body, lambda s: _plain(s) if appends.is_append(s) else (s,)),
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
