"""Turn assignments that a loop never reads into reductions, which do not order its iterations.

This covers flags (`found = True`), the last index for which a test held, and a loop variable that
is used after its loop. The value must depend on nothing that the loop changes but its index.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from offloom.ir import make
from offloom.ir.nodes import Assign, Body, Expr, Let, Load, Loop, Op, Stmt, Var
from offloom.ir.traverse import (
    assigned_in,
    defined_in,
    early_exit,
    map_statements,
    nodes,
    operands,
    replacing,
    rewrite,
    variables,
    walk,
)
from offloom.ir.types import BOOL, INDEX

_NEVER = make.const(INDEX.lowest)


def _split(stmt: Assign) -> tuple[Expr, Expr]:
    """The condition on which the variable changes, and its new value."""
    match stmt.value:
        case Op("select", (condition, value, old)) if old is stmt.variable:
            return condition, value
        case Op("select", (condition, old, value)) if old is stmt.variable:
            return make.negate(condition), value
    return make.TRUE, stmt.value  # type: ignore[return-value]


def sink_last_values(loop: Loop) -> Body:
    changing = assigned_in(loop.body)
    inner = defined_in(loop.body)
    outer = {variable for variable in changing - inner if isinstance(variable, Var)}
    if not outer or early_exit(loop.body):
        return (loop,)
    values: dict[Var, list[Expr]] = defaultdict(list)
    for stmt in walk(loop.body):
        read = operands(stmt)
        if isinstance(stmt, Assign) and isinstance(stmt.variable, Var) and stmt.variable in outer:
            read = _split(stmt)
            values[stmt.variable].append(read[1])
            if (changing - inner).intersection(variables(read[0])):
                outer.discard(stmt.variable)  # It may be the place of an extreme.
        outer.difference_update(variables(*read))
    result: Body = (loop,)
    for variable, (value, *others) in values.items():
        parts = nodes(value)
        fixed = not any(isinstance(p, Load) or p in changing or p in inner for p in parts)
        if variable in outer and fixed and all(other == value for other in others):
            at = next(n for n, stmt in enumerate(result) if isinstance(stmt, Loop))
            result = (*result[:at], *_sink(result[at], variable, value), *result[at + 1 :])  # type: ignore[arg-type]
    return result


def _sink(loop: Loop, variable: Var, value: Expr) -> Body:
    def assigns(stmt: Stmt) -> bool:
        return isinstance(stmt, Assign) and stmt.variable is variable

    def finally_if(condition: Expr, last: Expr) -> Stmt:
        final = rewrite(value, replacing({loop.index: last}))
        return Assign(variable, make.select(condition, final, variable), loop.span)

    if any(isinstance(s, Assign) and assigns(s) and _split(s)[0] == make.TRUE for s in loop.body):
        body = map_statements(loop.body, lambda stmt: () if assigns(stmt) else (stmt,))
        ran = make.less(loop.start, loop.stop)
        return replace(loop, body=body), finally_if(ran, make.sub(loop.stop, make.ONE))
    by_index = loop.index in variables(value)
    witness = Var(variable.name, INDEX if by_index else BOOL, mutable=True)

    def record(stmt: Stmt) -> tuple[Stmt]:
        if not (isinstance(stmt, Assign) and assigns(stmt)):
            return (stmt,)
        condition = _split(stmt)[0]
        seen = make.select(condition, loop.index, _NEVER) if by_index else condition
        return (
            Assign(
                witness, Op("max" if by_index else "or", (witness, seen), witness.type), stmt.span
            ),
        )

    return (
        Let(witness, _NEVER if by_index else make.FALSE, loop.span),
        replace(loop, body=map_statements(loop.body, record)),
        finally_if(make.op("ne", witness, _NEVER) if by_index else witness, witness),
    )
