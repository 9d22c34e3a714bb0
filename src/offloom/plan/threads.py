"""Choose the loops that are shared among threads, and into how many parts."""

from __future__ import annotations

import math

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Families
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Body, Call, Const, Expr, Function, Loop, Op, Variable
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import bodies, has_loop, nodes_in, variables, walk
from offloom.ir.types import F64, INDEX
from offloom.plan import costs
from offloom.plan.planner import Planner
from offloom.transform.appends import is_append
from offloom.transform.interchange import inner_loop
from offloom.transform.unroll import is_short

THREADS: Expr = Op("threads", (), INDEX)
MOST_PARTS = 256
_PARTS_PER_THREAD = 12
"""For uneven loops, whose parts are handed out as threads become free."""
_MOVING_COST, _WORTH_MOVING = 6, 60
_COPY_COST = 4
"""Cycles to clear and add up one element of a private copy, with a margin."""


class Homebound:
    """The arrays that the calling thread goes through alone, so that they lie in its cache."""

    def __init__(self, function: Function) -> None:
        self.families, self._found = Families(function), set[Variable]()
        self._visit(function.body)

    def _visit(self, body: Body) -> None:
        for stmt in body:
            if (
                isinstance(stmt, Call)
                and stmt.kernel
                and any(map(is_append, walk(stmt.kernel.body)))
            ):
                continue
            if isinstance(stmt, Call) and stmt.label:
                self._found.update(
                    self.families.of(v)
                    for v in (*stmt.values, *stmt.results)
                    if isinstance(v, ArrayVar)
                )
            elif not isinstance(stmt, Loop) or (not stmt.parallel and has_loop(stmt.body)):
                for inner in bodies(stmt):
                    self._visit(inner)
            elif not stmt.parallel and not stmt.rare and not is_short(stmt, costs.SHORT_LOOP):
                walked = (
                    a
                    for a in accesses_in(stmt.body)
                    if a.array.type.ndim and costs.is_adjacent(a, stmt.index)
                )
                self._found.update(self.families.of(access.array) for access in walked)

    def surcharge(self, loop: Loop) -> float:
        """On the least work for threads. Fetching such an array pays only if no cache holds it."""
        depth = sum(isinstance(stmt, Loop) and not stmt.rare for stmt in walk([loop]))
        cost = sum(map(costs.own_cost, walk(loop.body)))
        names = {node.name for node in nodes_in(loop.body) if isinstance(node, Op)}
        moves = any(
            self.families.of(access.array) in self._found
            and loop.index in variables(*access.indices)
            and access.array.type.ndim >= depth
            for access in accesses_in(loop.body)
        )
        is_light = cost <= _WORTH_MOVING and names.isdisjoint(ROUNDED_FUNCTIONS)
        return _MOVING_COST * max(cost, 5) if moves and is_light else 1


def parts_for(
    loop: Loop, planner: Planner, homebound: Homebound, usual: Expr | None = None
) -> Expr | None:
    """How many parts to cut the loop into; None if it never runs on threads.

    `usual` is the length of its rows, if they are ragged.
    """
    if loop.rare:
        return None
    if not loop.parallel:
        planner.remark(loop.span, "serial", planner.obstacle_of(loop))
        return None
    copied = [target for target, _ in loop.reductions if isinstance(target, ArrayVar)]
    if copied and has_loop(loop.body) and not costs.walks_over_data(loop):
        planner.remark(loop.span, "serial", "every iteration updates the same elements")
        return None
    cycles, even = costs.work_of(loop, usual)
    if loop.tasks:
        cycles, even = make.const(math.inf, F64), False
    if not planner.cpu.threaded or (isinstance(cycles, Const) and cycles.value < costs.THREAD_WORK):
        why = (
            "too small for threads to pay"
            if planner.cpu.threaded
            else "the C compiler lacks OpenMP"
        )
        planner.remark(loop.span, "serial", why)
        return None
    planner.remark(loop.span, "parallel", "runs on all threads when it is large enough")
    for target, operator in loop.reductions:
        how = "a private copy for each thread" if target in copied else "partial results"
        planner.remark_on_reduction(loop.span, target, operator, how)

    scale = planner.schedule.thread_work * homebound.surcharge(loop)
    least: Expr = make.const(costs.THREAD_WORK * scale, F64)
    for array in copied if costs.THREAD_WORK else ():
        size = make.cast(make.product((THREADS, *make.shape_of(array))), F64)
        least = make.add(least, make.mul(size, make.const(_COPY_COST, F64)))
    wanted = THREADS if even or copied else make.mul(THREADS, make.const(_PARTS_PER_THREAD))
    wanted = make.const(MOST_PARTS) if loop.tasks and not copied else wanted
    trips = make.op("max", make.sub(loop.stop, loop.start), make.ONE)
    worthwhile = make.all_of(make.at_most(least, cycles), make.less(make.ONE, THREADS))
    if second_level(loop):
        worthwhile = make.all_of(worthwhile, make.at_most(THREADS, trips))
    return make.select(
        worthwhile, make.op("min", make.op("min", wanted, trips), make.const(MOST_PARTS)), make.ONE
    )


def remark_on_inner_loops(loop: Loop, planner: Planner) -> None:
    for inner in walk(loop.body):
        if not isinstance(inner, Loop) or inner.rare:
            continue
        if not inner.parallel:
            planner.remark(inner.span, "serial", planner.obstacle_of(inner))
        elif inner.span.line != loop.span.line and has_loop(inner.body) and not inner.vector:
            planner.remark(
                inner.span,
                "parallel",
                f"its iterations are independent; line {loop.span.line} has the threads",
            )


def second_level(loop: Loop) -> Loop | None:
    """The loop that takes the threads when this one has too few iterations for them all.

    It must have loops inside it, or deciding in each iteration would cost too much.
    """
    inner = loop.body[-1] if inner_loop(loop) and not (loop.reductions or loop.vector) else None
    if not (isinstance(inner, Loop) and inner.parallel and has_loop(inner.body)):
        return None
    cycles, _ = costs.work_of(inner)
    return None if inner.reductions or isinstance(cycles, Const) else inner
