"""Spell a kernel's integers as polynomials, and drop the checks and branches that are settled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Atomic, Body, Check, Expr, If, Let, Load, Op, Stmt, Store, Swap, Var
from offloom.ir.traverse import (
    bodies,
    defined_in,
    is_stable,
    nodes,
    operands,
    replacing,
    rewrite,
    rewrite_operands,
)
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
        return settled(node)

    def settled(node: Any) -> Any:
        if type(node) is Op and node.name in ("min", "max") and node.type in _EXACT:
            for low, high in (node.args, node.args[::-1]) if is_stable(node) else ():
                if facts.proves(make.at_most(low, high)):
                    return low if node.name == "min" else high
        return node

    def spelt(value: Expr) -> Expr:
        whole = symbols.expression(symbols.polynomial(value))
        if (plainer := rewrite(whole, settled)) != whole:
            whole = symbols.expression(symbols.polynomial(plainer))
        return make.cast(whole, value.type)

    def tidied(body: Body) -> Iterator[Stmt]:
        for original in body:
            *loads, stmt = _with_integers_loaded_first(original)
            yield from (rewrite_operands(load, rule) for load in loads)
            stmt = rewrite_operands(stmt, rule)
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


def _with_integers_loaded_first(stmt: Stmt) -> list[Stmt]:
    """So that what is worked out from them is stable."""
    if isinstance(stmt, Let) and isinstance(stmt.value, Load) and not stmt.variable.mutable:
        parts = nodes(*stmt.value.indices)
    else:
        parts = nodes(*operands(stmt))
    own = Load(stmt.array, stmt.indices) if isinstance(stmt, Store | Atomic | Swap) else None
    loads = [p for p in parts if isinstance(p, Load) and p.type.is_integer and p != own]
    if not loads:
        return [stmt]
    let = Let(Var("loaded", loads[-1].type), loads[-1], stmt.span)
    rule = replacing({loads[-1]: let.variable})
    return [let, *_with_integers_loaded_first(rewrite_operands(stmt, rule))]
