"""Choose how each recursive function runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis.aliasing import Aliases
from offloom.ir import make
from offloom.ir.nodes import Block, Body, Function, Loop, Repeat, Stmt
from offloom.ir.traverse import map_bodies, walk
from offloom.plan.planner import Planner
from offloom.plan.threads import THREADS
from offloom.support.remarks import Refusal
from offloom.support.schedule import DEEPEST_IN_A_KERNEL
from offloom.transform.stacks import with_stack
from offloom.transform.tasks import in_levels

_TASKS_PER_THREAD = 32


def _is_recursive(stmt: Stmt) -> bool:
    return isinstance(stmt, Block) and stmt.recursion is not None


def lower_recursion(function: Function, planner: Planner) -> Function:
    if not any(map(_is_recursive, walk(function.body))):
        return function
    aliases, failure, gpu = Aliases(function), function.out_of_memory, planner.gpu

    def lowered(block: Block, is_repeated: bool) -> Body:
        assert block.recursion is not None
        if not is_repeated:
            limit, enough = block.recursion.limit, make.mul(THREADS, make.const(_TASKS_PER_THREAD))
            if gpu:
                limit = make.op("min", limit, make.const(DEEPEST_IN_A_KERNEL))
                enough = make.const(gpu.units * (_TASKS_PER_THREAD if gpu.emulated else 128))
            if not isinstance(body := in_levels(block, aliases, enough, limit, failure), Refusal):
                message = (
                    "the recursion unfolds level by level, until its calls can run in parallel"
                )
                planner.remark(block.span, "variant", message)
                return body
            planner.remark(
                block.span, "serial", f"the recursion runs in order, since {body.reason}"
            )
        return with_stack(block, failure)

    def visit(body: Body, is_repeated: bool) -> Iterator[Stmt]:
        for original in body:
            inside = is_repeated or isinstance(original, Loop | Repeat) or _is_recursive(original)
            stmt = map_bodies(original, lambda own, inside=inside: tuple(visit(own, inside)))  # type: ignore[misc]
            yield from (
                lowered(stmt, is_repeated)
                if isinstance(stmt, Block) and stmt.recursion
                else (stmt,)
            )

    body = tuple(visit(function.body, False))
    planner.recursions.update(stmt.span for stmt in walk(function.body) if _is_recursive(stmt))
    return replace(function, body=body)
