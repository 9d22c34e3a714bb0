"""Choose the loops that become parallel once their rows are seen not to overlap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, in_order
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reductions_if_parallel, scalar_reductions
from offloom.ir.nodes import ArrayVar, Body, Function, If, Loop, Stmt
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import bodies, map_statements, nodes_in
from offloom.plan.planner import Planner
from offloom.support.remarks import Refusal
from offloom.transform.own_rows import has_rows, inspection, twin_with_own_rows
from offloom.transform.simplify import simplify

_LARGEST = 2000
"""In expression nodes."""


def inspect_rows(function: Function, planner: Planner) -> Function:
    if not has_rows(function.body):
        return function
    facts, aliases, exact = Facts.at_entry(function), Aliases(function), planner.options.exact

    def is_parallel(loop: Loop) -> bool:
        return not isinstance(reductions_if_parallel(loop, facts, aliases, exact), Refusal)

    def needs_own_rows(loop: Loop) -> list[ArrayVar] | None:
        """The arrays that would gain from them. None if the loop is parallel as it is."""
        found = reductions_if_parallel(loop, facts, aliases, exact)
        if not isinstance(found, Refusal):
            summed = [target for target, _ in found if isinstance(target, ArrayVar)]
            # A device's atomic updates cost less than the test and the wait for its answer.
            return None if not summed else [] if planner.gpu else summed
        if isinstance(scalar_reductions(loop, exact), Refusal):
            return []
        dependences = Dependences(loop, facts, aliases)
        groups = dependences.by_array()
        return [array for array, own in groups.items() if dependences.between(own, own)]

    def versioned(loop: Loop, arrays: list[ArrayVar]) -> Body | None:
        twin = twin_with_own_rows(Dependences(loop, facts, aliases), arrays)
        if not (twin and is_parallel(twin.loop)):
            return None
        # Other rows may well overlap, so the original keeps its vectors and any threads it has.
        seldom_overlap = twin.rows.are_consecutive(loop.index, facts)
        if not seldom_overlap and is_parallel(loop):
            return None
        span = loop.span._replace(end_column=loop.span.column)

        def in_reserve(stmt: Stmt) -> Body:
            if not isinstance(stmt, Loop):
                return (stmt,)
            rare = stmt.rare or seldom_overlap or stmt.index is loop.index
            return (replace(stmt, rare=rare, span=span),)

        planner.unspoken.add(span)
        names = " and ".join(dict.fromkeys(f"'{load.array.name}'" for load in twin.rows[:2]))
        planner.remark(loop.span, "check", f"runs in order if the rows given by {names} overlap")
        are_apart = inspection(twin, loop, facts, code := Sketch(span))
        return *code.body, If(are_apart, (twin.loop,), map_statements((loop,), in_reserve), span)

    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in in_order(body, facts):
            if not (bodies(stmt) and has_rows((stmt,))):
                yield stmt
                continue
            if isinstance(stmt, Loop):
                if stmt.declared or (arrays := needs_own_rows(stmt)) is None:
                    yield stmt
                    continue
                is_small = arrays and len(nodes_in(stmt.body)) <= _LARGEST
                if is_small and (new := versioned(stmt, arrays)):
                    yield from new
                    continue
            yield descend(stmt, facts, lambda inner: tuple(visit(inner)))

    before = len(planner.unspoken)
    changed = replace(function, body=tuple(visit(function.body)))
    return simplify(changed) if len(planner.unspoken) > before else function
