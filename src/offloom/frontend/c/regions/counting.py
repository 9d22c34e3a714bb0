"""Recognise the loops that count."""

from __future__ import annotations

from typing import NamedTuple

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.usage import STEPS, without_casts
from offloom.frontend.c.syntax import INTEGER, Expr, Stmt, Variable

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}


class Counting(NamedTuple):
    """`while (variable relation bound) { body; variable += sign * step; }`"""

    variable: Variable
    relation: str
    bound: Expr
    sign: int
    step: Expr
    body: Stmt


def counting(loop: syntax.For) -> Counting | None:
    found = _stepping(loop.step)
    test = loop.condition
    if not (found and isinstance(test, syntax.Binary) and test.operator in _MIRRORED):
        return None
    variable, sign, step = found
    if _names(test.left, variable):
        return Counting(variable, test.operator, test.right, sign, step, loop.body)
    if _names(test.right, variable):
        return Counting(variable, _MIRRORED[test.operator], test.left, sign, step, loop.body)
    return None


def _names(expr: Expr, variable: Variable) -> bool:
    inner = without_casts(expr)
    is_exact = expr.type.kind == inner.type.kind and expr.type.size >= inner.type.size
    return isinstance(inner, syntax.Name) and inner.variable is variable and is_exact


def _stepping(step: Expr | None) -> tuple[Variable, int, Expr] | None:
    match step:
        case syntax.Unary(operand=syntax.Name(variable=variable)) if step.operator in STEPS:
            return variable, 1 if "+" in step.operator else -1, syntax.Literal(INTEGER, 1)
        case syntax.Assign(operator="+" | "-", target=syntax.Name(variable=variable)):
            return variable, 1 if step.operator == "+" else -1, step.value
        case syntax.Assign(operator="", target=syntax.Name(variable=variable)):
            new = without_casts(step.value)
            if isinstance(new, syntax.Binary) and new.operator in "+-":
                if _names(new.left, variable):
                    return variable, 1 if new.operator == "+" else -1, new.right
                if new.operator == "+" and _names(new.right, variable):
                    return variable, 1, new.left
    return None
