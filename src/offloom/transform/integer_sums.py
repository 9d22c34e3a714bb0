"""Test a sum of Python ints for overflow once, after its loop, so that it becomes a reduction.

The sum wraps meanwhile, and a float sum runs beside it. The two end up close, or else at least
2^64 apart less rounding, which is nowhere near that large.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from offloom.ir import make
from offloom.ir.nodes import Assign, Body, Check, Expr, Let, Loop, Op, Stmt, Var
from offloom.ir.traverse import (
    bodies,
    defined_in,
    early_exit,
    map_statements,
    operands,
    variables,
    walk,
)
from offloom.ir.types import F64, I64


def _checked_update(check: Stmt, update: Stmt) -> tuple[Var, str, Expr] | None:
    if not (isinstance(check, Check) and isinstance(update, Assign)):
        return None
    total, value = update.variable, update.value
    if not (isinstance(total, Var) and isinstance(value, Op) and value.name in ("add", "sub")):
        return None
    if check.condition != Op(f"{value.name}_fits", value.args, check.condition.type):
        return None
    left, right = value.args
    if left is not total and not (right is total and value.name == "add"):
        return None
    term = right if left is total else left
    return None if total in variables(term) else (total, value.name, term)


def defer_sum_checks(loop: Loop) -> Body:
    updates: dict[Stmt, tuple[Var, str, Expr]] = {}
    for body in (body for stmt in walk([loop]) for body in bodies(stmt)):
        for check, update in pairwise(body):
            if found := _checked_update(check, update):
                updates[check] = updates[update] = found
    if not updates or early_exit(loop.body):
        return (loop,)
    totals = {total for total, _, _ in updates.values()} - defined_in(loop.body)
    for stmt in walk(loop.body):
        touched = {
            *variables(*operands(stmt)),
            *([stmt.variable] if isinstance(stmt, Assign) else []),
        }
        totals -= touched - ({updates[stmt][0]} if stmt in updates else set())
    sums = {
        total: (Var(total.name, I64, mutable=True), Var(f"{total.name}_size", F64, mutable=True))
        for total in sorted(totals, key=lambda variable: variable.serial)
    }
    checks: dict[Stmt, None] = {}

    def change(stmt: Stmt) -> Body:
        if stmt not in updates or updates[stmt][0] not in sums:
            return (stmt,)
        total, name, term = updates[stmt]
        if isinstance(stmt, Check):
            checks[stmt] = None
            return ()
        return tuple(
            Assign(s, make.op(name, s, make.cast(term, s.type)), stmt.span) for s in sums[total]
        )

    result: list[Stmt] = [Let(s, make.cast(t, s.type), loop.span) for t in sums for s in sums[t]]
    result.append(replace(loop, body=map_statements(loop.body, change)))
    for total, (wrapped, size) in sums.items():
        check = next(c for c in checks if updates[c][0] is total)
        assert isinstance(check, Check)
        gap = make.op("abs", make.sub(size, make.cast(wrapped, F64)))
        result.append(replace(check, condition=make.less(gap, make.const(2.0**62, F64))))
        result.append(Assign(total, make.cast(wrapped, total.type), check.span))
    return tuple(result)
