"""Spell a kernel's integers as polynomials, and drop the checks and branches that are settled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Body, Check, Expr, If, Load, Op, Stmt, Var
from offloom.ir.traverse import bodies, defined_in, is_stable, nodes, rewrite_operands
from offloom.ir.types import INDEX, ScalarType

_EXACT = (INDEX, ScalarType.I32, ScalarType.I64)
_RING = ("add", "sub", "mul", "neg", "cast")


def canonical(body: Body, facts: Facts) -> Body:
    """Definitions are written out where they are used. `facts` may add guards to prove a check."""
    symbols = facts.symbols

    def rule(node: Any) -> Any:
        if type(node) is Var and node.type in _EXACT:
            return spelt(node) if node in symbols.definitions else node
        if type(node) is not Op or not node.args or node.args[-1].type not in _EXACT:
            return node
        if node.name in _RING and node.type in _EXACT:
            return spelt(node)
        if node.name in ("min", "max") and is_stable(node):
            for low, high in (node.args, node.args[::-1]):
                if facts.proves(make.at_most(low, high)):
                    return low if node.name == "min" else high
        return node

    def spelt(value: Expr) -> Expr:
        if any(type(part) is Load for part in nodes(value)):
            return value
        return make.cast(symbols.expression(symbols.polynomial(value)), value.type)

    def tidied(body: Body) -> Iterator[Stmt]:
        for original in body:
            stmt = rewrite_operands(original, rule)
            if isinstance(stmt, Check) and facts.expects(stmt.condition):
                continue
            if isinstance(stmt, If) and facts.proves(stmt.condition):
                yield from tidied(stmt.then)
            elif isinstance(stmt, If) and facts.proves(make.negate(stmt.condition)):
                yield from tidied(stmt.otherwise)
            else:
                yield stmt

    def visit(body: Body) -> Body:
        kept = in_order(tidied(body), facts)
        return tuple(descend(stmt, facts, visit) if bodies(stmt) else stmt for stmt in kept)

    symbols.undefine(defined_in(body))
    return visit(body)
