"""Choose the loops that run in SIMD lanes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.reductions import ORDERED
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Check,
    Const,
    Function,
    If,
    Let,
    Loop,
    Op,
    Stmt,
    Store,
)
from offloom.ir.operations import OVERFLOW_TESTS, ROUNDED_FUNCTIONS
from offloom.ir.traverse import has_loop, map_statements, nodes, operands, walk
from offloom.ir.types import F32, WIDE
from offloom.plan.planner import Planner
from offloom.support.remarks import quoted
from offloom.target.cpu import Cpu


def choose_vector_loops(function: Function, planner: Planner) -> Function:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        if isinstance(stmt, Loop) and stmt.parallel and not has_loop(stmt.body):
            if obstacle := _obstacle(stmt, planner.cpu):
                planner.remark(stmt.span, "scalar", obstacle)
            else:
                planner.remark(
                    stmt.span, "vector", f"SIMD, {planner.cpu.vector_bytes} bytes at a time"
                )
                return (replace(stmt, vector=True),)
        return (stmt,)

    return replace(function, body=map_statements(function.body, change))


def _obstacle(loop: Loop, cpu: Cpu) -> str | None:
    if any(isinstance(target, ArrayVar) for target, _ in loop.reductions):
        return "several lanes might update one element"
    ordered = {target for target, operator in loop.reductions if operator in ORDERED}
    sizes = {s.variable for s in walk(loop.body) if isinstance(s, Let) and _is_size(s.value)}
    for stmt in walk(loop.body):
        if isinstance(stmt, Check) and not stmt.deferrable:
            return f"{quoted(stmt.span)} must be checked in each iteration"
        if not isinstance(stmt, Assign | Store | If | Check | Let) or isinstance(
            getattr(stmt, "variable", None), ArrayVar
        ):
            return f"{quoted(stmt.span)} jumps, or makes an array"
        if isinstance(stmt, Assign) and stmt.variable in ordered:
            candidate = stmt.value.args[1] if isinstance(stmt.value, Op) else None
            if candidate not in sizes and not _is_size(candidate):
                return (
                    f"{quoted(stmt.span)} must keep the first of 0.0 and -0.0; np.maximum need not"
                )
        for node in nodes(*operands(stmt)):
            if isinstance(node, Op) and not _has_vector_form(node, cpu):
                return f"{quoted(stmt.span)} uses {node.name}, which has no vector form here"
    return None


def _is_size(value: object) -> bool:
    """Whether it is sure not to be -0.0."""
    if not isinstance(value, Op):
        return False
    if value.name in ("cast", "sqrt", "add"):
        return all(map(_is_size, value.args))
    return value.name in ("abs", "hypot", "exp") or (
        value.name == "mul" and value.args[0] == value.args[1]
    )


def _has_vector_form(node: Op, cpu: Cpu) -> bool:
    name, type = node.name, node.type
    if name in ROUNDED_FUNCTIONS or (name == "pow" and type.is_float):
        return name + "f" * (type is F32) in cpu.vector_functions
    if name in ("floordiv", "mod"):
        return not type.is_float and isinstance(node.args[1], Const)
    return (
        type is not WIDE and name not in OVERFLOW_TESTS and name not in ("pow", "fmod", "nextafter")
    )
