"""Spell out arithmetic: compensated sums, fused multiply-adds, cheaper forms of checks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from offloom.ir import make
from offloom.ir.make import add, sub
from offloom.ir.nodes import Assign, Body, Check, Expr, Function, If, Let, Op, Stmt, Var
from offloom.ir.traverse import bodies, map_bodies, map_statements, rewrite_body, walk
from offloom.ir.types import U64
from offloom.plan.planner import Planner
from offloom.transform.versioning import unwrapped_index


def lower_arithmetic(function: Function, planner: Planner) -> Function:
    contract = planner.options.fma and planner.cpu.has_fma
    return replace(function, body=with_plain_arithmetic(_unlikely_wraps(function.body), contract))


def with_plain_arithmetic(body: Body, contract: bool) -> Body:
    def rule(node: Any) -> Any:
        if type(node) is not Op:
            return node
        if node.name == "accumulate":
            node = add(*node.args)
        divisor = make.integer_of(node.args[1]) if node.name in ("floordiv", "mod") else None
        if divisor and divisor > 0 and divisor.bit_count() == 1:
            if node.name == "mod":
                return make.op("and", node.args[0], make.const(divisor - 1, node.type))
            return make.op("shr", node.args[0], make.const(divisor.bit_length() - 1, node.type))
        return make.fused(node) if contract else node

    return rewrite_body(compensated(body), rule)


def _term(stmt: Stmt) -> tuple[Any, Expr] | None:
    match stmt:
        case Assign(total, Op("accumulate", (same, term))) if same is total:
            return total, term
    return None


def compensated(body: Body) -> Body:
    """Carries the rounding error of each precise sum through its loops, and adds it at the end."""
    own = {stmt.variable for stmt in body if isinstance(stmt, Let)}
    result: list[Stmt] = []
    for stmt in body:
        inside = (found[0] for inner in bodies(stmt) for found in map(_term, walk(inner)) if found)
        errors = {total: Var("error", total.type, mutable=True) for total in inside if total in own}
        result += (Let(error, make.const(-0.0, error.type), stmt.span) for error in errors.values())
        (changed,) = (
            map_statements((stmt,), partial(_two_sum, errors=errors)) if errors else (stmt,)
        )
        result.append(map_bodies(changed, compensated))
        for total, error in errors.items():
            # Adding an error of 0.0 would spoil a total of -0.0.
            counts = make.all_of(
                make.is_finite(error), make.op("ne", error, make.const(0, error.type))
            )
            result.append(Assign(total, make.select(counts, add(total, error), total), stmt.span))
    return tuple(result)


def _two_sum(stmt: Stmt, errors: dict[Any, Var]) -> Iterable[Stmt]:
    found = _term(stmt)
    if found is None or found[0] not in errors:
        return (stmt,)
    total, span = found[0], stmt.span
    term, new, taken = (Var(name, total.type) for name in ("term", "sum", "taken"))
    lost = add(sub(total, sub(new, taken)), sub(term, taken))
    return (
        Let(term, found[1], span),
        Let(new, add(total, term), span),
        Let(taken, sub(new, total), span),
        Assign(errors[total], add(errors[total], lost), span),
        Assign(total, new, span),
    )


def _unlikely_wraps(body: Body) -> Body:
    """One unsigned comparison passes an index that is in range and not negative."""
    result: list[Stmt] = []
    for stmt in body:
        check, wrap = result[-1] if result else None, unwrapped_index(stmt)
        if wrap and isinstance(check, Check) and isinstance(stmt, Let):
            index, extent = wrap
            if check.condition == make.within(index, make.op("neg", extent), extent):
                place = Var("position", index.type, mutable=True)
                outside = make.at_most(make.cast(extent, U64), make.cast(index, U64))
                slow = (check, Assign(place, add(index, extent), stmt.span))
                result[-1:] = Let(place, index, stmt.span), If(outside, slow, (), stmt.span)
                stmt = replace(stmt, value=place)
        result.append(map_bodies(stmt, _unlikely_wraps))
    return tuple(result)
