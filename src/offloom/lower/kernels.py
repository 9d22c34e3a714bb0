"""Lower each kernel until only the printer's work is left."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.aliasing import with_sources, written_in
from offloom.ir.nodes import Barrier, Body, Check, Enqueue, Function, Loop, Poll, Return, Stmt, Var
from offloom.ir.traverse import contains, map_statements, walk
from offloom.ir.types import INDEX
from offloom.lower.arithmetic import with_plain_arithmetic
from offloom.lower.narrowing import narrow
from offloom.lower.teams import Team
from offloom.plan.planner import Planner


def lower_kernels(function: Function, planner: Planner) -> Function:
    launches = [stmt for stmt in walk(function.body) if isinstance(stmt, Enqueue)]
    may_stop = any(contains(launch.kernel.body, Check | Return | Poll) for launch in launches)

    def change(stmt: Stmt) -> Iterable[Stmt]:
        return (_lowered(stmt, planner, may_stop) if isinstance(stmt, Enqueue) else stmt,)

    return replace(function, body=map_statements(function.body, change))


def _lowered(launch: Enqueue, planner: Planner, may_stop: bool) -> Enqueue:
    assert planner.gpu is not None
    kernel = launch.kernel
    team = Team(launch, planner.gpu, may_stop)
    body = with_plain_arithmetic(_unmarked(team.body), contract=planner.options.fma)
    body = narrow(body, kernel.parameters, dict.fromkeys(kernel.modest, ()) | team.between)
    unaliased = kernel.unaliased
    if contains(body, Barrier):
        # A compiler may move accesses through a restricted pointer across a barrier.
        unaliased -= with_sources(written_in(body), body)
    given = zip(kernel.parameters, launch.arguments, strict=True)
    sizes = [
        value for parameter, value in given if isinstance(parameter, Var) and value.type is INDEX
    ]
    return replace(
        launch,
        kernel=replace(kernel, body=body, in_step=False, unaliased=unaliased, modest=frozenset()),
        sizes=tuple(dict.fromkeys((launch.groups, *launch.sizes, *sizes))),
    )


def _unmarked(body: Body) -> Body:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        return (replace(stmt, reductions=(), scans=()) if isinstance(stmt, Loop) else stmt,)

    return map_statements(body, change)
