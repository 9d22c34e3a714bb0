"""Choose the order of the CPU's nested loops, so that they walk along memory and reuse it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, map_loops
from offloom.analysis.facts import Facts
from offloom.ir.nodes import Function, Load, Loop, Stmt
from offloom.ir.traverse import has_loop, is_stable, nodes_in, variables, walk
from offloom.plan import loops
from offloom.plan.costs import STRIDED_ACCESS, access_cost, is_adjacent
from offloom.plan.device_loops import with_parallel_loops_outside
from offloom.plan.planner import Planner
from offloom.support.remarks import Refusal
from offloom.transform.interchange import inner_loop, interchange
from offloom.transform.pack import pack
from offloom.transform.simplify import simplify
from offloom.transform.split import split_at_pivot
from offloom.transform.unroll import is_short

_SHORT = 8
_LARGEST_SPLIT = 300
"""In expression nodes."""


def order_loops(function: Function, planner: Planner) -> Function:
    """Sinks the loops that slide a window, and then the one that walks along memory."""
    facts, aliases = Facts.at_entry(function), Aliases(function)
    moved: list[Loop] = []

    def slides(loop: Loop) -> bool:
        moved.extend([loop] * (found := _slides_a_window(loop)))
        return found

    def change(loop: Loop) -> Iterable[Stmt]:
        inner = inner_loop(loop)
        if inner is None or is_short(loop, _SHORT):
            return (loop,)
        innermost = inner
        while deeper := inner_loop(innermost):
            innermost = deeper
        own = access_cost(innermost.body, loop.index)
        if has_loop(innermost.body) or not own:
            return (loop,)
        if own + STRIDED_ACCESS // 2 > access_cost(innermost.body, innermost.index):
            return (loop,)
        swapped = interchange(loop, facts, aliases, planner.options.exact)
        if isinstance(swapped, Refusal):
            return (loop,)
        planner.remark(
            loop.span,
            "interchanged",
            f"runs inside the loop of line {inner.span.line}, to walk along memory",
        )
        moved.append(loop)
        return (descend(swapped, facts, lambda body: map_loops(body, facts, change)),)

    body = with_parallel_loops_outside(function.body, facts, aliases, planner, slides)
    function = replace(function, body=map_loops(body, facts, change))
    if not moved or planner.gpu:
        return function
    # What is now innermost may be short, and what is outside may have its neighbours' bounds.
    for run in (
        loops.unroll_short_loops,
        loops.find_parallel_loops,
        loops.fuse_loops,
        loops.contract_temporaries,
    ):
        function = run(function, planner)
    return simplify(function)


def _slides_a_window(loop: Loop) -> bool:
    """Whether each iteration adds a shifted view to a whole array: `out += w[k] * x[k:]`."""
    accesses = list(accesses_in(loop.body))
    written = {variable for a in accesses if a.writes for variable in variables(*a.indices)}
    read = {access.array for access in accesses if loop.index in variables(*access.indices)}
    across = written.intersection(s.index for s in walk(loop.body) if isinstance(s, Loop))
    return (
        loop.index not in written
        and read.isdisjoint(access.array for access in accesses if access.writes)
        and any(
            loop.index in (used := variables(subscript)) and not across.isdisjoint(used)
            for access in accesses
            for subscript in access.indices
        )
    )


def split_at_pivots(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def change(loop: Loop) -> Iterable[Stmt]:
        if loop.parallel or len(nodes_in(loop.body)) > _LARGEST_SPLIT or is_short(loop, _SHORT):
            return (loop,)
        if split := split_at_pivot(loop, facts, aliases):
            planner.remark(loop.span, "tiled", "its one iteration that others depend on runs apart")
        return split or (loop,)

    return replace(function, body=map_loops(function.body, facts, change))


def pack_columns(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def change(loop: Loop) -> Iterable[Stmt]:
        inner = [stmt for stmt in walk(loop.body) if isinstance(stmt, Loop)]
        if len(inner) != 1 or not inner[0].parallel or is_short(loop, _SHORT):
            return (loop,)
        accesses = list(accesses_in(inner[0].body))
        strided = [a for a in accesses if is_adjacent(a, inner[0].index) is False]
        if not strided or not (is_stable(loop.start) and is_stable(loop.stop)):
            return (loop,)
        if any(access.writes or loop.index in variables(*access.indices) for access in strided):
            return (loop,)
        wanted = {Load(access.array, access.indices) for access in strided}
        packed = pack(loop, inner[0], wanted, facts, aliases, function.out_of_memory)
        if packed:
            planner.remark(
                loop.span, "tiled", f"copies a column of '{strided[0].array.name}' first"
            )
        return packed or (loop,)

    return replace(function, body=map_loops(function.body, facts, change))
