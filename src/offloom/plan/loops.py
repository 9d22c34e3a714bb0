"""Choose how to restructure loops. Each function here is one pass."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.batches import is_batch, row_loops
from offloom.analysis.context import descend, in_order, map_loops
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays, reductions_if_parallel
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Block,
    Body,
    Check,
    Const,
    Enqueue,
    Function,
    Let,
    Load,
    Loop,
    Repeat,
    Stmt,
    Store,
    Use,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    allocations,
    assigned_in,
    bodies,
    contains,
    defined_in,
    early_exit,
    has_loop,
    is_stable,
    map_bodies,
    map_statements,
    nodes,
    nodes_in,
    used_in,
    variables,
    walk,
    with_less,
)
from offloom.plan.costs import is_bounded_by_memory, walks_along
from offloom.plan.planner import Planner
from offloom.support.diagnostics import CompileError
from offloom.support.remarks import Refusal
from offloom.transform.contract import contract
from offloom.transform.costly_operations import hoist_costly_operations
from offloom.transform.extremes import with_plain_extremes
from offloom.transform.flatten import flatten
from offloom.transform.fuse import fuse, out_of_the_way
from offloom.transform.integer_sums import defer_sum_checks
from offloom.transform.invariants import hoist_invariant_checks, hoist_invariant_loads, unless_empty
from offloom.transform.last_values import sink_last_values
from offloom.transform.peel import peel
from offloom.transform.promote import hold_within_iteration, promote
from offloom.transform.recurrences import forward_stores
from offloom.transform.search import in_growing_blocks, is_search
from offloom.transform.unroll import constant_length, is_short, unroll
from offloom.transform.versioning import version

# Sizes, in expression nodes.
_LARGEST_UNROLLED = 900
_LARGEST_FUSED = 1500
_LARGEST_VERSIONED = 600

_MOST_COPIES = 8
_LEAST_COLUMNS = 5
_SHORTEST_SEARCH = 64
_CANDIDATES = 4
_FARTHEST_FUSED = 100
"""A loop may join one of the last few, within this many statements."""


def unroll_short_loops(function: Function, planner: Planner) -> Function:
    """Their vectors become scalars, and the loop around them becomes the one to vectorise."""

    facts = Facts.at_entry(function)

    def change(loop: Loop) -> Iterable[Stmt]:
        if loop.unordered:
            return (loop,)
        if is_stable(loop.start) and facts.interval(make.sub(loop.stop, loop.start)) == (1, 1):
            return unroll(loop, 1)
        length = constant_length(loop)
        if length is None or length > _MOST_COPIES or has_loop(loop.body) or loop.index in columns:
            return (loop,)
        fits = length * len(nodes_in(loop.body)) <= _LARGEST_UNROLLED
        return unroll(loop, length) if fits else (loop,)

    columns = _columns_of_products(function.body)
    columns |= {row.index for s in walk(function.body) if is_batch(s) for row in row_loops((s,))}
    return replace(function, body=map_loops(function.body, facts, change))


def _columns_of_products(body: Body) -> set[Var]:
    """The indices of loops that fill a vector with sums, deep in a nest that can be blocked.

    Its other loops of that length stay with them.
    """
    found: set[Var] = set()
    for write in accesses_in(body):
        loops = [step for step in write.path if isinstance(step, Loop)]
        length = constant_length(loops[-1]) if write.writes and len(loops) >= 3 else None
        if length is None or length < _LEAST_COLUMNS or loops[-1].index in found:
            continue
        column, term, *rows = (loop.index for loop in reversed(loops))
        used = [set(variables(*a.indices)) for a in accesses_in(loops[-1].body) if not a.writes]
        if (
            term not in variables(*write.indices)
            and any({column, term} <= own and own.isdisjoint(rows[-1:]) for own in used)
            and any(term in own and column not in own and own.intersection(rows) for own in used)
        ):
            nest = (stmt for stmt in walk(loops[:1]) if isinstance(stmt, Loop))
            found.update(loop.index for loop in nest if constant_length(loop) == length)
    return found


def expose_reductions(function: Function, planner: Planner) -> Function:
    def outermost_first(body: Body) -> Body:
        deferred = (
            new for s in body for new in (defer_sum_checks(s) if isinstance(s, Loop) else (s,))
        )
        return tuple(map_bodies(stmt, outermost_first) for stmt in deferred)

    body = map_statements(
        with_plain_extremes(function.body),
        lambda s: sink_last_values(s) if isinstance(s, Loop) else (s,),
    )
    return replace(function, body=outermost_first(body))


def hoist_checks(function: Function, planner: Planner) -> Function:
    facts = Facts.at_entry(function)

    aliases = Aliases(function)

    def is_checked(loop: Loop) -> bool:
        return any(isinstance(stmt, Check) and not stmt.deferrable for stmt in walk(loop.body))

    def change(loop: Loop) -> Iterable[Stmt]:
        if has_loop(loop.body) or not is_checked(loop):
            return (loop,)
        hoisted, loop = hoist_invariant_checks(loop, aliases)
        small = len(nodes_in(loop.body)) <= _LARGEST_VERSIONED
        rest = (version(loop, facts) if small and is_checked(loop) else None) or loop
        return (unless_empty(loop, [*hoisted, rest]) if hoisted else rest,)

    return replace(function, body=map_loops(function.body, facts, change))


def _marked(loop: Loop, facts: Facts, aliases: Aliases, planner: Planner) -> Loop:
    if loop.declared:
        return loop
    if loop.parallel and assigned_in(loop.body) <= defined_in(loop.body):
        return loop
    if planner.gpu and contains(loop.body, Use | Enqueue):
        return loop
    found = reductions_if_parallel(loop, facts, aliases, planner.options.exact)
    if not isinstance(found, Refusal):
        return replace(loop, parallel=True, reductions=found)
    refuse_race(loop, found)
    planner.obstacles[loop.span] = found.reason
    return replace(loop, parallel=False, reductions=())


def refuse_race(loop: Loop, found: Refusal) -> None:
    if loop.unordered and found.certain:
        problem = f"the iterations of this prange depend on each other: {found.reason}"
        raise CompileError(problem, found.span, "Use range, or write to a separate array.")


def keep_declared(function: Function, planner: Planner) -> Function:
    """Drops the declared reductions whose updates have turned out to be dead."""

    def change(stmt: Stmt) -> Iterable[Stmt]:
        return (with_less(stmt, stmt.body) if isinstance(stmt, Loop) and stmt.reductions else stmt,)

    return replace(function, body=map_statements(function.body, change))


def find_parallel_loops(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)
    body = map_loops(function.body, facts, lambda loop: [_marked(loop, facts, aliases, planner)])
    return replace(function, body=body)


def fuse_loops(function: Function, planner: Planner) -> Function:
    body = with_fused_loops(function.body, Facts.at_entry(function), Aliases(function), planner)
    # The passes that follow change what is reduced, so these loops are analysed again.
    return replace(function, body=map_statements(body, without_reductions))


def with_fused_loops(body: Body, facts: Facts, aliases: Aliases, planner: Planner) -> Body:
    made = set(allocations(walk(body)))

    def fused_with(last: Stmt, between: list[Stmt], loop: Stmt, adjacent: bool) -> Body | None:
        """What is to stand in place of them all."""
        if not (
            isinstance(last, Loop) and isinstance(loop, Loop) and last.parallel and loop.parallel
        ):
            return None
        # It would be analysed again, without the user's word.
        if last.unordered != loop.unordered and (last.reductions or loop.reductions):
            return None
        # A device runs such a loop with its inner loops outside.
        for_a_device = planner.gpu or planner.has_ranks
        if for_a_device and any(reduces_arrays(s) and has_loop(s.body) for s in (last, loop)):
            return None
        # A sum or a minimum would lose its vectors beside a histogram.
        if last.reductions and loop.reductions and reduces_arrays(last) != reduces_arrays(loop):
            histogram = last if reduces_arrays(last) else loop
            if _is_scattered(histogram) and written_in(last.body).isdisjoint(used_in(loop.body)):
                return None
        shared = written_in(last.body) | _matrices_read(last)
        # Clearing an array early would keep the loop that fills it from joining.
        is_neighbour = adjacent and not (has_loop(last.body) and _only_clears(loop))
        feeds = (is_neighbour and planner.schedule.fusion) or not shared.isdisjoint(
            used_in(loop.body)
        )
        # One temporary should be freed before the next is made.
        if not feeds or (_only_empties(last, made) and allocations(between)):
            return None
        if (cleared := out_of_the_way(last, between, loop, aliases)) is None:
            return None
        if len(nodes_in([last, loop])) > _LARGEST_FUSED and not _is_copy(loop):
            return None
        fused = fuse(last, loop, facts, aliases)
        if isinstance(fused, Refusal):
            return None
        if loop.span.line != last.span.line:
            planner.remark(loop.span, "fused", f"runs in the loop of line {last.span.line}")
        return *cleared[0], fused, *cleared[1]

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            recent = range(len(result) - 1, max(len(result) - _FARTHEST_FUSED, 0) - 1, -1)
            loops = (
                [at for at in recent if isinstance(result[at], Loop)]
                if isinstance(stmt, Loop)
                else []
            )
            for at in loops[:_CANDIDATES]:
                if fused := fused_with(result[at], result[at + 1 :], stmt, adjacent=at == loops[0]):
                    result[at:] = fused
                    break
            else:
                result.append(stmt)
        return tuple(descend(s, facts, visit) if bodies(s) else s for s in in_order(result, facts))

    return visit(body)


def _is_scattered(loop: Loop) -> bool:
    """Whether data says which elements its reductions update."""
    targets, stmts = {target for target, _ in loop.reductions}, list(walk(loop.body))
    from_data = {s.variable for s in stmts if isinstance(s, Let)}
    places = (nodes(*s.indices) for s in stmts if isinstance(s, Store) and s.array in targets)
    return any(isinstance(n, Load) or n in from_data for own in places for n in own)


def _matrices_read(loop: Loop) -> set[ArrayVar]:
    rows = (a for a in accesses_in(loop.body) if a.path and loop.index in variables(*a.indices))
    return {access.array for access in rows}


def without_reductions(stmt: Stmt) -> Body:
    if isinstance(stmt, Loop) and stmt.reductions:
        return (replace(stmt, parallel=False, reductions=()),)
    return (stmt,)


def _only_empties(loop: Loop, temporaries: set[Variable]) -> bool:
    simple = [stmt for stmt in walk(loop.body) if not isinstance(stmt, Loop)]
    return all(
        isinstance(s, Store) and isinstance(s.value, Load) and s.value.array in temporaries
        for s in simple
    )


def _only_clears(loop: Loop) -> bool:
    return all(isinstance(stmt, Store) and isinstance(stmt.value, Const) for stmt in loop.body)


def _is_copy(loop: Loop) -> bool:
    return len(list(accesses_in(loop.body))) <= 4


def contract_temporaries(function: Function, planner: Planner) -> Function:
    return contract(
        function, lambda span: planner.remark(span, "fused", "needs no temporary array")
    )


def promote_elements(function: Function, planner: Planner) -> Function:
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def is_innermost(stmt: Stmt) -> bool:
        loops = [inner for inner in walk([stmt]) if isinstance(inner, Loop | Repeat)]
        return len(loops) == 1 and not (isinstance(loops[0], Loop) and _is_free(loops[0]))

    def visit(body: Body, around: tuple[Loop, ...]) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            is_exit = (
                isinstance(stmt, Block)
                and isinstance(stmt.body[0], Loop | Repeat)
                and early_exit(stmt.body[:1])
            )
            if (
                isinstance(stmt, Loop | Block)
                and (is_exit or isinstance(stmt, Loop))
                and is_innermost(stmt)
            ):
                result += promote(stmt, around, facts, aliases)
            elif has_loop([stmt]):
                shared = [stmt] if isinstance(stmt, Loop) and _may_be_shared(stmt) else []
                result.append(descend(stmt, facts, partial(visit, around=(*around, *shared))))
            else:
                result.append(stmt)
        return tuple(result)

    return replace(function, body=visit(function.body, ()))


def _may_be_shared(loop: Loop) -> bool:
    return loop.parallel or loop.unordered or bool(loop.apart)


def _is_free(loop: Loop) -> bool:
    return (loop.parallel and not loop.reductions) or loop.unordered


def speed_up_searches(function: Function, planner: Planner) -> Function:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        if not (isinstance(stmt, Loop) and is_plain_search(stmt)):
            return (stmt,)
        planner.remark(stmt.span, "tiled", "tests growing blocks of its iterations at once")
        return in_growing_blocks(stmt, _SHORTEST_SEARCH // 4, _SHORTEST_SEARCH)

    return replace(function, body=map_statements(function.body, change))


def is_plain_search(loop: Loop) -> bool:
    """One that walks along memory, with no checks that would keep it out of SIMD lanes."""
    if loop.rare or not is_search(loop) or is_short(loop, _SHORTEST_SEARCH):
        return False
    return (
        all(stmt.deferrable for stmt in loop.body if isinstance(stmt, Check))
        and len(nodes_in(loop.body)) <= _LARGEST_VERSIONED
        and is_bounded_by_memory(loop)
        and walks_along(loop.body, loop.index)
    )


def peel_boundaries(function: Function, planner: Planner) -> Function:
    facts = Facts.at_entry(function)

    def change(loop: Loop) -> Iterable[Stmt]:
        small = not has_loop(loop.body) and len(nodes_in(loop.body)) <= _LARGEST_VERSIONED
        return (peel(loop, facts) if small else None) or (loop,)

    return replace(function, body=map_loops(function.body, facts, change))


def keep_in_registers(function: Function, planner: Planner) -> Function:
    """What the C compiler cannot do itself, since it does not know which arrays overlap."""
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            loops = sum(isinstance(inner, Loop | Repeat) for inner in walk([stmt]))
            if (
                not isinstance(stmt, Loop | Block)
                or loops != 1
                or (isinstance(stmt, Block) and len(stmt.body) > 1)
            ):
                result.append(descend(stmt, facts, visit) if loops else stmt)
                continue
            *lets, rest = hoist_invariant_loads(stmt, facts, aliases)
            result += lets
            if isinstance(rest, Loop):
                *lets, rest = hoist_costly_operations(hold_within_iteration(rest, aliases))
                result += lets
            if isinstance(rest, Loop) and not rest.parallel:
                result += forward_stores(rest, facts, aliases)
            else:
                result.append(rest)
        return tuple(result)

    return replace(function, body=visit(function.body))


def flatten_nests(function: Function, planner: Planner) -> Function:
    facts = Facts.at_entry(function)
    return replace(
        function, body=map_loops(function.body, facts, lambda loop: [flatten(loop, facts) or loop])
    )
