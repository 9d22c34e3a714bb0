"""Restructure loops for a device, which wants its parallel loops outside and perfectly nested."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Aliases, Families, written_in
from offloom.analysis.context import descend, in_order, map_loops
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays, reductions_if_parallel
from offloom.analysis.scans import running_totals
from offloom.ir import make
from offloom.ir.nodes import Body, Expr, Function, If, Let, Loop, Op, Stmt
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import (
    allocations,
    bodies,
    defined_in,
    has_loop,
    map_bodies,
    map_statements,
    nodes,
    used_in,
    variables,
    walk,
)
from offloom.plan.kernels import obstacle_to_kernel
from offloom.plan.loops import is_plain_search
from offloom.plan.planner import Planner
from offloom.support.remarks import Refusal
from offloom.transform.distribute import distribute, unswitch
from offloom.transform.enclose import for_one_thread
from offloom.transform.heap import obstacle_to_heap, with_heap
from offloom.transform.interchange import interchange
from offloom.transform.nests import with_definitions_sunk
from offloom.transform.recompute import recompute
from offloom.transform.scratch import Scratch
from offloom.transform.search import in_growing_blocks
from offloom.transform.updates import with_plain_updates

_MOST_RECOMPUTED = 800
"""In expression nodes."""
_FARTHEST_READER = 40
"""In statements."""
_FEWEST_ON_A_HEAP = 16
_TURNS_OF_A_CORE = 8
_FIRST_BLOCK = 2**18
"""Of a search. A device tests so many in about the time that the answer takes to come back."""


def _is_map(stmt: Stmt) -> bool:
    return isinstance(stmt, Loop) and stmt.parallel and not stmt.reductions


def recompute_temporaries(function: Function, planner: Planner) -> Function:
    """Arithmetic costs a device far less than a launch and a round trip through memory."""
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def visit(body: Body) -> Body:
        body = tuple(
            descend(s, facts, visit) if bodies(s) and not _is_map(s) else s
            for s in in_order(body, facts)
        )
        with facts.scope():
            for stmt in body:
                if isinstance(stmt, Let):
                    facts.step_over(stmt)
            uses = Counter(used_in(body))
            for array in allocations(body):
                at = next(
                    n for n, s in enumerate(body) if isinstance(s, Let) and s.variable is array
                )
                near = body[at : at + _FARTHEST_READER]
                if used_in(near).count(array) == uses[array] and (
                    changed := recompute(near, facts, aliases, _is_worth_recomputing)
                ):
                    planner.remark(near[0].span, "fused", "is worked out again where it is read")
                    uses.subtract(used_in(near))
                    uses.update(used_in(changed))
                    body = (*body[:at], *changed, *body[at + len(near) :])
        return body

    return replace(function, body=visit(function.body)) if planner.schedule.fusion else function


def _is_worth_recomputing(value: Expr, reads: Sequence[Access]) -> bool:
    parts = nodes(value)
    is_costly = any(isinstance(p, Op) and p.name in (*ROUNDED_FUNCTIONS, "pow") for p in parts)
    for read in reads:
        loops = [step for step in read.path if isinstance(step, Loop)]
        if not (loops and loops[0].parallel) or not {loop.index for loop in loops} <= set(
            variables(*read.indices)
        ):
            return False
    return len(reads) * len(parts) <= _MOST_RECOMPUTED and (len(reads) == 1 or not is_costly)


def bring_parallel_loops_out(function: Function, planner: Planner) -> Function:
    """Each lane then runs the ordered loop for itself, instead of there being a launch per step."""
    facts, aliases = Facts.at_entry(function), Aliases(function)
    return replace(
        function, body=with_parallel_loops_outside(function.body, facts, aliases, planner)
    )


def with_parallel_loops_outside(
    body: Body,
    facts: Facts,
    aliases: Aliases,
    planner: Planner,
    wanted: Callable[[Loop], bool] = lambda loop: True,
) -> Body:
    """The ordered loops that are `wanted` sink as far as they can."""
    exact = planner.options.exact

    def change(loop: Loop) -> Iterable[Stmt]:
        inner = with_definitions_sunk(loop, aliases)
        if (loop.parallel and not reduces_arrays(loop)) or inner is None or not _is_map(inner):
            return (loop,)
        swapped = interchange(replace(loop, body=(inner,)), facts, aliases, exact)
        if (
            isinstance(swapped, Refusal)
            or reductions_if_parallel(swapped, facts, aliases, exact) != ()
        ):
            return (loop,)
        if inner.span.line != loop.span.line:
            message = f"runs inside the loop of line {inner.span.line}, which is parallel"
            planner.remark(loop.span, "interchanged", message)
        swapped = replace(swapped, parallel=True)
        return (descend(swapped, facts, lambda body: map_loops(body, facts, change)),)

    return map_loops(body, facts, lambda loop: change(loop) if wanted(loop) else (loop,))


def perfect_nests(function: Function, planner: Planner) -> Function:
    return replace(function, body=with_perfect_nests(function.body))


def with_perfect_nests(body: Body) -> Body:
    def stands_alone(stmt: Stmt) -> bool:
        return _is_map(stmt) or (isinstance(stmt, If) and any(map(stands_alone, stmt.then)))

    def change(stmt: Stmt) -> Iterable[Stmt]:
        if not (isinstance(stmt, Loop) and stmt.parallel and has_loop(stmt.body)):
            return (stmt,)
        pieces = distribute(stmt, stands_alone) if _is_map(stmt) else [stmt]
        return [unswitch(piece) or piece for piece in pieces]

    return map_statements(body, change)


def search_in_kernels(function: Function, planner: Planner) -> Function:
    """Where the host would otherwise fetch what kernels have written."""
    families = Families(function)
    written = (array for s in walk(function.body) if _is_map(s) for array in written_in((s,)))
    there = set(map(families.of, (*written, *function.resident)))

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if not isinstance(stmt, Loop):
                result.append(map_bodies(stmt, visit))
            elif is_plain_search(stmt) and any(
                families.of(access.array) in there for access in accesses_in(stmt.body)
            ):
                result += in_growing_blocks(stmt, one_by_one=0, first_block=_FIRST_BLOCK)
            else:
                result.append(stmt if stmt.parallel else map_bodies(stmt, visit))
        return tuple(result)

    return replace(function, body=visit(function.body))


def allocate_in_kernels(function: Function, planner: Planner) -> Function:
    """For nests whose arrays cannot be given room beforehand."""
    assert planner.gpu is not None
    gpu, facts, aliases = planner.gpu, Facts.at_entry(function), Aliases(function)
    lanes = min(gpu.units * (_TURNS_OF_A_CORE if gpu.emulated else gpu.lanes_per_unit), 2**16)

    def on_a_heap(loop: Loop) -> Stmt | None:
        if not allocations(walk(loop.body)) or obstacle_to_kernel(loop, gpu):
            return None
        facts.define_all([loop])
        scratch = Scratch((loop,), loop.body, facts)
        facts.symbols.undefine(defined_in([loop]))
        if scratch.obstacle is None:
            return None
        if obstacle := obstacle_to_heap(loop, aliases):
            planner.remark(
                loop.span, "host", f"cannot use the device's heap, since {obstacle.reason}"
            )
            return None
        planner.remark(loop.span, "variant", "its lanes allocate from a heap on the device")
        many = with_heap(loop, scratch.small, lanes, function.out_of_memory)
        in_turn = replace(loop, parallel=False, declared=False, reductions=())
        planner.obstacles[loop.span] = "if it has few iterations, the host takes them in turn"
        are_few = make.less(make.trips(loop.start, loop.stop), make.const(_FEWEST_ON_A_HEAP))
        return If(
            are_few, for_one_thread((loop,)) if loop.declared else (in_turn,), many, loop.span
        )

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, facts):
            if isinstance(stmt, Loop) and stmt.parallel:
                result.append(on_a_heap(stmt) or stmt)
            else:
                result.append(descend(stmt, facts, visit) if has_loop([stmt]) else stmt)
        return tuple(result)

    return replace(function, body=visit(function.body))


def find_scans(function: Function, planner: Planner) -> Function:
    def plain(stmt: Stmt) -> Iterable[Stmt]:
        is_serial = isinstance(stmt, Loop) and not stmt.parallel
        return (map_bodies(stmt, with_plain_updates) if is_serial else stmt,)

    function = replace(function, body=map_statements(function.body, plain))
    facts, aliases = Facts.at_entry(function), Aliases(function)

    def change(loop: Loop) -> Iterable[Stmt]:
        return (
            loop if loop.parallel else replace(loop, scans=running_totals(loop, facts, aliases)),
        )

    return replace(function, body=map_loops(function.body, facts, change))
