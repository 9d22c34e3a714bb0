"""Questions about C's syntax."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from offloom.frontend.c import syntax
from offloom.frontend.c.syntax import Expr, Function, Stmt, Variable, walk

STEPS = ("++", "--", "x++", "x--")


@cache
def nodes_of(root: Expr | Stmt | None) -> list[Expr | Stmt]:
    return list(walk(root))


def changed_by(node: Expr | Stmt) -> Expr | None:
    if isinstance(node, syntax.Assign):
        return node.target
    return node.operand if isinstance(node, syntax.Unary) and node.operator in STEPS else None


def assigned_in(*roots: Expr | Stmt | None) -> set[Variable]:
    targets = (changed_by(node) for root in roots for node in nodes_of(root))
    return {target.variable for target in targets if isinstance(target, syntax.Name)}


def addressed_in(root: Expr | Stmt | None) -> set[Variable]:
    """By `&name`."""
    return {
        node.operand.variable
        for node in nodes_of(root)
        if isinstance(node, syntax.Unary)
        and node.operator == "&"
        and isinstance(node.operand, syntax.Name)
    }


def named_in(root: Expr | Stmt | None) -> dict[Variable, None]:
    return {node.variable: None for node in nodes_of(root) if isinstance(node, syntax.Name)}


def declared_in(root: Stmt | None) -> set[Variable]:
    return {
        v for node in nodes_of(root) if isinstance(node, syntax.Declare) for v in node.variables
    }


def with_callees(root: Stmt | None) -> Iterator[Expr | Stmt]:
    """Each node in it, and in the functions that it may call by name."""
    pending, seen = [root], set()
    while pending:
        for node in nodes_of(pending.pop()):
            yield node
            callee = node.callee if isinstance(node, syntax.Call) else None
            if isinstance(callee, Function) and callee not in seen and callee.definition:
                seen.add(callee)
                pending.append(callee.definition.body)


def without_casts(expr: Expr) -> Expr:
    while isinstance(expr, syntax.Cast):
        expr = expr.operand
    return expr


def is_same(first: Expr, second: Expr) -> bool:
    def shape(expr: Expr) -> list[object]:
        details = ("variable", "operator", "field", "value")
        return [
            (
                type(node),
                *(v for name in details if not isinstance(v := vars(node).get(name), Expr)),
            )
            for node in walk(without_casts(expr))
        ]

    return shape(first) == shape(second)
