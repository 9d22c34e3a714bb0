"""Run an explicit kernel on the CPU: its groups on threads, and its lanes in SIMD vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from offloom.analysis.aliasing import Aliases
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import (
    Body,
    Call,
    Function,
    Load,
    Loop,
    Op,
    Poll,
    Source,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    allocations,
    children,
    map_statements,
    nodes_in,
    operands,
    walk,
)
from offloom.ir.types import INDEX, Space
from offloom.lower.threads import share_among_threads
from offloom.lower.unordered import on_threads
from offloom.plan.kernels import with_polls
from offloom.plan.loops import hoist_checks
from offloom.plan.planner import Planner
from offloom.transform import appends, group_arrays, lane_loops, levels
from offloom.transform.canonical import canonical
from offloom.transform.dead_code import remove_dead_code
from offloom.transform.enclose import opened
from offloom.transform.levels import map_lane_loops
from offloom.transform.prefetch import with_prefetches
from offloom.transform.simplify import simplify
from offloom.transform.spaces import constant_size, with_spaces
from offloom.transform.unroll import is_short

_STACK_BYTES = 256 << 10
_FEWEST_LANES = 3
_LARGEST_REPEATED = 400
"""In expression nodes."""
_GROUP_WORK = make.const(1000)


def expand_kernels(function: Function, planner: Planner) -> Function:
    if not any(isinstance(stmt, Call) and stmt.kernel for stmt in walk(function.body)):
        return function
    lowering = _Lowering(Aliases(function), planner, function.out_of_memory)

    def change(stmt: Stmt) -> Iterable[Stmt]:
        return lowering.kernel(stmt) if isinstance(stmt, Call) and stmt.kernel else (stmt,)

    return replace(function, body=map_statements(function.body, change))


def _tidied(body: Body) -> Body:
    return remove_dead_code(canonical(simplify(Function("", (), body)).body, Facts()))


class _Lowering:
    def __init__(self, aliases: Aliases, planner: Planner, out_of_memory: int) -> None:
        self.aliases, self.planner, self.out_of_memory = aliases, planner, out_of_memory

    def kernel(self, call: Call) -> Body:
        numbers, loop, results = opened(call)
        if loop.unordered or appends.lists_of(loop):
            return (
                *numbers,
                *on_threads(loop, self.aliases, self.planner, self.out_of_memory),
                *results,
            )
        body = group_arrays.read_first_lane(loop.body)
        body = map_lane_loops(body if body is loop.body else _tidied(body), self._in_rounds)
        body = group_arrays.with_transposes(body)
        body = map_lane_loops(body, lambda own: lane_loops.unswitched(own, self.aliases))
        body = _on_the_stack(map_lane_loops(with_polls(body), self._in_vectors))
        body = with_prefetches(body, loop.index)
        loop = replace(loop, body=(Poll(_GROUP_WORK, loop.span), *body))
        self.planner.remark(
            loop.span, "parallel", "its groups run on all threads, if there are many"
        )
        alone = Function("", (), (loop,), out_of_memory=self.out_of_memory)
        return (*numbers, *share_among_threads(alone, self.planner.quiet()).body)

    def _in_rounds(self, loop: Loop) -> Body:
        turned = lane_loops.in_rounds(loop)
        return _tidied(levels.split_at_barriers(turned, self.out_of_memory)) if turned else (loop,)

    def _in_vectors(self, loop: Loop) -> Body:
        planner = self.planner
        if is_short(loop, _FEWEST_LANES - 1):
            return (loop,)
        if obstacle := lane_loops.obstacle_to_vectors(loop):
            planner.remark(loop.span, "scalar", obstacle.reason)
            return hoist_checks(Function("", (), (loop,)), planner).body
        width = planner.cpu.vector_bytes * 8 // _widest(loop)
        planner.remark(loop.span, "vector", f"SIMD, {width} lanes at a time")
        return lane_loops.in_steps(loop, width, len(nodes_in(loop.body)) <= _LARGEST_REPEATED)


def _widest(loop: Loop) -> int:
    """The bits of the widest numbers that differ among the lanes, apart from places in arrays."""
    lanes = Lanes(loop)

    def is_wide(value: Source) -> bool:
        if not (isinstance(value, Var | Op | Load) and lanes.varies(value)):
            return False
        if value.type is INDEX:
            found = levels.linear_in(loop.index, value)
            return found is None or lanes.varies(found[1])
        return value.type.bits == 64 or any(map(is_wide, children(value)))

    stored = (Load(s.array, s.indices) for s in walk(loop.body) if isinstance(s, Store))
    used = (own for stmt in walk(loop.body) for own in operands(stmt))
    return 64 if any(map(is_wide, (*stored, *used))) else 32


def _on_the_stack(body: Body) -> Body:
    def fitting() -> Iterator[tuple[Variable, Space]]:
        room = _STACK_BYTES
        in_vectors = allocations(walk(s for s in walk(body) if isinstance(s, Loop) and s.width))
        for array, let in allocations(walk(body)).items():
            size = constant_size(let)
            if array in in_vectors or (size and size <= room and not array.mutable):
                room -= size or 0
                yield array, "private"

    return with_spaces(body, dict(fitting()))
