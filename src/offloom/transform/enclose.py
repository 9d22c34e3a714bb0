"""Hide a parallel loop in a `Call`, so that passes see only what it reads and writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from offloom.analysis.aliasing import Aliases, with_sources
from offloom.ir.atomics import alone
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Barrier,
    Body,
    Call,
    Function,
    Let,
    Loop,
    Return,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.traverse import (
    assigned_in,
    clone,
    free_in,
    map_statements,
    substitute,
    written_arrays,
)
from offloom.transform.appends import is_append, unwrapped


def enclosed(loop: Loop, aliases: Aliases, failure: int, effect: Literal["pure", "device"]) -> Body:
    """The call, and assignments of what the loop changes."""
    free, span = free_in((loop,)), loop.span
    given: dict[Any, Any] = {v: replace(v, mutable=False, serial=next_serial()) for v in free}
    assigned = assigned_in(loop.body)
    changed: dict[Any, Any] = {v: replace(v, serial=next_serial()) for v in free if v in assigned}
    results = tuple(replace(v, mutable=False, serial=next_serial()) for v in changed)
    body = (
        *(Let(own, given[old], span) for old, own in changed.items()),
        *substitute((loop,), given | changed),
        Return(failure, tuple(changed.values()), span),
    )
    arrays = [old for old in free if isinstance(old, ArrayVar)]
    pairs = ((a, b) for a in arrays for b in arrays if aliases.may_share(a, b))
    overlaps = frozenset(frozenset((given[a], given[b])) for a, b in pairs)
    kernel = Function("kernel", tuple(given.values()), body, (), overlaps, frozenset(), failure)
    written = with_sources(written_arrays(loop.body), loop.body)
    writes = tuple(array for array in arrays if array in written)
    call = Call(failure, tuple(free), results, writes, span.function, span, effect, kernel=kernel)
    return call, *(Assign(old, new, span) for old, new in zip(changed, results, strict=True))


def opened(call: Call) -> tuple[Body, Loop, Body]:
    """The loop, with what must come before and after it."""
    assert call.kernel is not None
    given: dict[Any, Any] = dict(zip(call.kernel.parameters, call.values, strict=True))
    lets = [Let(own, value, call.span) for own, value in given.items() if isinstance(own, Var)]
    arrays = {own: value for own, value in given.items() if isinstance(own, ArrayVar)}
    *before, loop, end = clone((*lets, *call.kernel.body), arrays)
    assert isinstance(loop, Loop) and isinstance(end, Return)
    results = zip(call.results, end.values, strict=True)
    return tuple(before), loop, tuple(Let(*pair, call.span) for pair in results)


def for_one_thread(body: Body) -> Body:
    """Without anything that only parallel code needs."""

    def change(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop):
            yield Loop(stmt.index, stmt.start, stmt.stop, stmt.body, stmt.span)
        elif is_append(stmt):
            yield from unwrapped(stmt)
        elif not isinstance(stmt, Barrier):
            yield from alone(stmt)

    return map_statements(body, change)
