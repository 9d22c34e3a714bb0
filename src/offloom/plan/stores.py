"""Choose how the vector loops that fill arrays store their results. Each function is one pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Aliases, Families
from offloom.analysis.parallelism import is_repeatable
from offloom.analysis.symbols import Symbols
from offloom.ir.nodes import ArrayVar, Expr, Function, Launch, Load, Loop, Op, Stmt, Store, Var
from offloom.ir.traverse import (
    assigned_in,
    contains,
    defined_in,
    is_stable,
    map_statements,
    variables,
    walk,
)
from offloom.plan.costs import SHORT_LOOP, own_cost
from offloom.plan.planner import Planner
from offloom.transform.unroll import is_short

_MANY_LOADS = 12
_LIGHT_BODY = 30
"""In cycles. A heavier one does not wait for memory."""


def align_vectors(function: Function, planner: Planner) -> Function:
    aliases = Aliases(function)

    def change(loop: Stmt) -> Iterable[Stmt]:
        if not (isinstance(loop, Loop) and loop.vector and loop.parallel) or loop.reductions:
            return (loop,)
        first = next((stmt for stmt in loop.body if isinstance(stmt, Store)), None)
        accesses = list(accesses_in(loop.body))
        if (
            not (first and _is_a_run(first.array, first.indices, loop))
            or is_short(loop, SHORT_LOOP)
            or len({access.array.type.element.bits for access in accesses}) > 1
        ):
            return (loop,)
        loop = replace(loop, leads=_leads(loop, accesses) if planner.schedule.prefetches else ())
        if is_repeatable(loop, aliases):
            return (replace(loop, ends="overlapping"),)
        has_masks = planner.cpu.vector_bytes == 64 and first.array.type.element.bits >= 32
        is_plain = all(_is_a_run(a.array, a.indices, loop) for a in accesses)
        return (replace(loop, ends="masked") if has_masks and is_plain else loop,)

    return replace(function, body=map_statements(function.body, change))


def _leads(loop: Loop, accesses: list[Access]) -> tuple[Load, ...]:
    """Of a wide stencil, each array's farthest element, which is the one that is not in the cache.

    So many loads fill the processor's window before it has reached the next line by itself.
    """
    runs = {Load(a.array, a.indices) for a in accesses if _is_a_run(a.array, a.indices, loop)}
    if len(runs) < _MANY_LOADS:
        return ()
    symbols, farthest = Symbols(on_wrap=lambda _: None), dict[ArrayVar, Load]()

    def offsets(place: Load) -> list[int]:
        return [symbols.polynomial(index).get((), 0) for index in place.indices]

    for place in (Load(access.array, access.indices) for access in accesses):
        if place in runs and len(variables(*place.indices[:-1])) >= place.array.type.ndim - 1:
            farthest[place.array] = max(farthest.get(place.array, place), place, key=offsets)
    return tuple(farthest.values())


def choose_streaming_stores(function: Function, planner: Planner) -> Function:
    """Those that fill an argument. New memory gains nothing, since it has just been cleared."""
    if not (planner.schedule.streaming_stores and planner.cpu.has_streaming_stores) or planner.gpu:
        return function
    families = Families(function)

    def in_statement(whole: Stmt) -> Iterable[Stmt]:
        read = {families.of(a.array) for a in accesses_in((whole,)) if not a.writes}
        outputs = {p for p in function.parameters if families.of(p) not in read}

        def change(loop: Stmt) -> Iterable[Stmt]:
            if not (isinstance(loop, Loop) and loop.vector and loop.parallel):
                return (loop,)
            stores = Counter(families.of(s.array) for s in walk(loop.body) if isinstance(s, Store))
            chosen: list[ArrayVar] = [
                stmt.array
                for stmt in loop.body
                if isinstance(stmt, Store)
                and stmt.array in outputs
                and stores[families.of(stmt.array)] == 1
                and _is_a_run(stmt.array, stmt.indices, loop)
            ]
            is_light = sum(map(own_cost, walk(loop.body))) <= _LIGHT_BODY
            pays = is_light and not is_short(loop, SHORT_LOOP)
            return (replace(loop, streams=tuple(chosen)) if pays else loop,)

        return map_statements((whole,), change) if contains([whole], Launch) else (whole,)

    return replace(function, body=tuple(s for whole in function.body for s in in_statement(whole)))


def _is_a_run(array: ArrayVar, indices: tuple[Expr, ...], loop: Loop) -> bool:
    if not indices or array.type.strides[-1] != 1:
        return False
    inner = defined_in(loop.body) | assigned_in(loop.body)
    return (
        all(map(is_stable, indices))
        and inner.isdisjoint(variables(*indices))
        and loop.index not in variables(*indices[:-1])
        and _counts_with(indices[-1], loop.index)
    )


def _counts_with(subscript: Expr, index: Var) -> bool:
    match subscript:
        case Op("add", (moving, fixed)) | Op("sub", (moving, fixed)) if index not in variables(
            fixed
        ):
            return _counts_with(moving, index)
        case Op("add", (fixed, moving)) if index not in variables(fixed):
            return _counts_with(moving, index)
    return subscript is index
