"""Run parallel loops on the CPU's threads."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from offloom.analysis.aliasing import Aliases
from offloom.ir.nodes import Body, Function, Loop, Repeat, Stmt
from offloom.ir.traverse import map_bodies, walk
from offloom.lower.parts import Split
from offloom.lower.ragged import Sharing, Survey, share_rows
from offloom.plan.planner import Planner
from offloom.plan.ragged import on_the_cpu
from offloom.plan.threads import Homebound, parts_for, remark_on_inner_loops, second_level
from offloom.transform.ragged import ragged


def share_among_threads(function: Function, planner: Planner) -> Function:
    homebound, aliases, failure = Homebound(function), Aliases(function), function.out_of_memory

    wanted = partial(parts_for, planner=planner.quiet(), homebound=homebound)
    sharing = Sharing(Split.statements, wanted, failure)

    def shared(loop: Loop) -> Body | None:
        survey = Survey(rows) if (rows := ragged(loop, aliases)) else None
        loop = survey.rows.loop if survey else loop
        if (parts := parts_for(loop, planner, homebound, survey.mean if survey else None)) is None:
            return None
        remark_on_inner_loops(loop, planner)
        if survey:
            variant = on_the_cpu(survey.rows, planner)
            return *survey.code.body, *share_rows(survey, variant, parts, sharing)
        if (second := second_level(loop)) and (
            more := parts_for(second, planner, homebound)
        ) is not None:
            loop = replace(loop, body=(*loop.body[:-1], *Split(second, more, failure).statements()))
        return Split(loop, parts, failure).statements()

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            result += (isinstance(stmt, Loop) and shared(stmt)) or [map_bodies(stmt, visit)]
        return tuple(result)

    for stmt in walk(function.body):
        if isinstance(stmt, Repeat):
            planner.remark(stmt.span, "serial", "each iteration of a `while` decides on the next")
    return replace(function, body=visit(function.body))
