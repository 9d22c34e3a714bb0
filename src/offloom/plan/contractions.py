"""Find the contractions and eliminations among the CPU's loops, and choose their blocks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, bindings
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import Body, Call, Enqueue, Expr, Function, If, Loop, Repeat, Stmt, Use
from offloom.ir.traverse import (
    bodies,
    clone,
    contains,
    defined_in,
    has_loop,
    map_statements,
    variables,
    walk,
)
from offloom.plan.costs import own_cost
from offloom.plan.device_loops import with_parallel_loops_outside, with_perfect_nests
from offloom.plan.loops import with_fused_loops
from offloom.plan.planner import Planner
from offloom.transform.blocks import Contraction, contraction_of, in_blocks
from offloom.transform.contract import contract
from offloom.transform.defer import defer, elimination_of
from offloom.transform.nests import total_of

_BAND = 512
"""The rows that share one packing of a panel."""
_STEPS_PUT_OFF = 32
_LEAST_BLOCKS = 2
_LEAST_DEPTH = 8
_MOST_PRECISE_DEPTH = 8192
"""Beyond this, a sum in two levels would be less accurate than NumPy's."""
_LIGHT_TERM = 4
"""In cycles. A heavier term keeps the processor busy with fewer rows."""
_DEEPEST = 7


def block_contractions(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)
    if not planner.schedule.block_vectors:
        return function

    def blocked(found: Contraction) -> tuple[Expr, Body]:
        results = [variable for variable in found.results if variable.mutable]
        bits = max((variable.type.bits for variable in results), default=64)
        vectors, lanes = planner.schedule.block_vectors, planner.cpu.vector_bytes * 8 // bits
        if columns := make.integer_of(make.trips(*found.columns)):
            vectors = min(vectors, -(-columns // lanes))
            lanes = min(lanes, 1 << (columns - 1).bit_length())
        registers = 24 if planner.cpu.vector_bytes == 64 else 12
        is_light = sum(map(own_cost, found.depth.body)) <= _LIGHT_TERM * len(results)
        height = max(
            min(registers // (vectors * len(results) or 1), 12) // (1 if is_light else 2), 1
        )
        width = vectors * lanes
        message = (
            f"runs on blocks of {height} by {width} results in registers, from packed operands"
        )
        planner.remark(found.column.span, "tiled", message)
        depth = total_of(found.depth.counts)
        sizes = {
            total_of(found.rows.counts): max(_LEAST_BLOCKS * height, 2),
            make.trips(*found.columns): max(_LEAST_BLOCKS * width // 3, 2),
        }
        pays = make.all_of(
            *(make.at_most(const(least), size) for size, least in sizes.items()),
            make.at_most(const(_LEAST_DEPTH), depth),
            make.at_most(depth, const(_MOST_PRECISE_DEPTH)) if found.precise else make.TRUE,
        )
        return pays, in_blocks(found, height, width, _BAND // height * height)

    def as_contraction(loop: Loop) -> Stmt | None:
        trial, conditions = replace(planner, remarks=[], obstacles={}), []
        shaped = with_parallel_loops_outside(clone((loop,)), facts, aliases, trial)
        shaped = with_fused_loops(shaped, facts, aliases, trial)
        shaped = with_perfect_nests(contract(Function("", (), shaped), lambda span: None).body)

        def change(body: Body) -> Iterable[Stmt]:
            for stmt in in_order(body, facts):
                if isinstance(stmt, If):
                    yield descend(stmt, facts, lambda inner: tuple(change(inner)))
                elif isinstance(stmt, Loop) and (
                    found := contraction_of(stmt, facts, aliases, planner.options.exact)
                ):
                    pays, code = blocked(found)
                    conditions.append(pays)
                    yield from code
                else:
                    yield stmt

        result = tuple(change(shaped))
        if not conditions or not defined_in(shaped).isdisjoint(variables(*conditions)):
            return None
        return If(make.all_of(*conditions), result, (loop,), loop.span)

    def as_elimination(loop: Loop) -> Body | None:
        if (elimination := elimination_of(loop, facts, aliases)) is None:
            return None
        code, nest = defer(elimination, _STEPS_PUT_OFF)
        planner.remark(
            loop.span,
            "tiled",
            f"puts off {_STEPS_PUT_OFF} steps' updates of what it does not read yet",
        )
        found = contraction_of(nest, facts, aliases, planner.options.exact)
        return map_statements(code, lambda s: blocked(found)[1] if found and s is nest else (s,))

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            if (
                isinstance(stmt, Loop)
                and _multiplies_out(stmt)
                and (blocks := as_contraction(stmt))
            ):
                result.append(blocks)
            elif (
                isinstance(stmt, Loop)
                and not stmt.parallel
                and not contains(stmt.body, Use)
                and (code := as_elimination(stmt))
            ):
                result += code
            else:
                is_open = bodies(stmt) and not _falls_back_on_blas(stmt)
                result.append(descend(stmt, facts, visit) if is_open else stmt)
        return tuple(result)

    return replace(function, body=visit(function.body))


def _falls_back_on_blas(stmt: Stmt) -> bool:
    """Then its own loops are for the products that are too small or thin to block."""
    arms = bodies(stmt) if isinstance(stmt, If) else ()
    products = [[s for s in arm if isinstance(s, Call) and s.label == "matmul"] for arm in arms]
    return any(found and not has_loop(arm) for found, arm in zip(products, arms, strict=True))


def _multiplies_out(loop: Loop) -> bool:
    """A quick sieve: two reads follow different sets of its loops, but share one."""
    inner = [stmt for stmt in walk([loop]) if isinstance(stmt, Loop)]
    if not 3 <= len(inner) <= 2 * _DEEPEST or contains(loop.body, Repeat | Call | Use | Enqueue):
        return False
    if any(sources for stmt in walk(loop.body) for _, sources in bindings(stmt)):
        return False
    indices = {stmt.index for stmt in inner}
    deep = (
        a
        for a in accesses_in((loop,))
        if not a.writes and sum(isinstance(s, Loop) for s in a.path) >= 2
    )
    reads = {frozenset(indices.intersection(variables(*access.indices))) for access in deep}
    return any(a & b and min(len(a), len(b)) > 1 for a, b in combinations(reads, 2))
