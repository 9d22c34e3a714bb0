"""On the CPU, run a batch as an explicit kernel: its rows in lanes, and its arrays on the stack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases
from offloom.analysis.batches import is_batch, row_loops
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import Assign, Body, Function, Let, Load, Loop, Op, Stmt
from offloom.ir.traverse import bodies, defined_in, has_loop, map_statements, nodes, nodes_in, walk
from offloom.plan import loops
from offloom.plan.planner import Planner
from offloom.transform.blocks import contraction_of
from offloom.transform.canonical import canonical
from offloom.transform.enclose import enclosed
from offloom.transform.lane_loops import obstacle_to_vectors
from offloom.transform.nests import total_of
from offloom.transform.padded_rows import with_operators_copied, with_padded_scratch

_DEEP = 24


def isolate_batches(function: Function, planner: Planner) -> Function:
    if not any(map(is_batch, walk(function.body))):
        return function
    function = loops.find_parallel_loops(function, planner)
    facts, aliases, size = Facts.at_entry(function), Aliases(function), planner.cpu.vector_bytes

    def is_product(loop: Loop) -> bool:
        """One long enough for blocks of several iterations' results in registers."""
        found = contraction_of(loop, facts, aliases, planner.options.exact)
        return found is not None and facts.interval(total_of(found.depth.counts))[0] >= _DEEP

    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in in_order(body, facts):
            if isinstance(stmt, Loop) and (marked := _with_lanes(stmt)) and not is_product(stmt):
                *copies, loop = with_operators_copied(marked, facts, aliases, size)
                assert isinstance(loop, Loop)
                facts.symbols.undefine(defined_in([stmt]))
                body = with_padded_scratch(canonical(loop.body, facts), size)
                loop = replace(loop, body=body, declared=True, unordered=False)
                yield from (*copies, *enclosed(loop, aliases, function.out_of_memory, "pure"))
            elif bodies(stmt) and not (isinstance(stmt, Loop) and stmt.parallel):
                yield descend(stmt, facts, lambda inner: tuple(visit(inner)))
            else:
                yield stmt

    body = map_statements(tuple(visit(function.body)), loops.without_reductions)
    return replace(function, body=body)


def _only_looks_up(row: Loop) -> bool:
    """Loads one by one are faster than gathers."""
    lets = (stmt for stmt in walk(row.body) if isinstance(stmt, Let | Assign))
    lanes = Lanes(row)
    found = {s.variable for s in lets if lanes.varies(s.variable) and not s.variable.type.is_float}  # type: ignore[union-attr]
    places = [index for access in accesses_in(row.body) for index in access.indices]
    is_copy = not any(isinstance(n, Op) and n.type.is_float for n in nodes_in(row.body))
    return is_copy and any(isinstance(n, Load) or n in found for n in nodes(*places))


def _with_lanes(loop: Loop) -> Loop | None:
    """None unless all the work of a parallel batch is in rows that can be vectors."""
    if not (loop.parallel and not loop.reductions and is_batch(loop)):
        return None
    rows = list(row_loops(loop.body))
    innermost = {s for s in walk(loop.body) if isinstance(s, Loop) and not has_loop(s.body)}
    if innermost - set(walk(rows)) or any(
        not row.parallel or row.reductions or obstacle_to_vectors(row) for row in rows
    ):
        return None
    indices = {row.index for row in rows if not _only_looks_up(row)}

    def mark(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop):
            level = "inner" if stmt.index in indices else None
            stmt = Loop(stmt.index, stmt.start, stmt.stop, stmt.body, stmt.span, level=level)  # type: ignore[arg-type]
        yield stmt

    return replace(loop, body=map_statements(loop.body, mark))
