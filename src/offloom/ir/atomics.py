"""What atomic statements come to where no other thread can reach their element."""

from __future__ import annotations

from offloom.ir import make
from offloom.ir.nodes import Atomic, Body, If, Let, Load, Stmt, Store, Swap


def alone(stmt: Stmt) -> Body:
    if not isinstance(stmt, Atomic | Swap):
        return (stmt,)
    place, span = Load(stmt.array, stmt.indices), stmt.span
    seen = (Let(stmt.variable, place, span),) if stmt.variable else ()
    old = stmt.variable or place
    if isinstance(stmt, Atomic):
        return *seen, Store(
            stmt.array, stmt.indices, make.updated(stmt.operator, old, stmt.value), span
        )
    store = Store(stmt.array, stmt.indices, stmt.value, span)
    return *seen, If(make.same_bits(old, stmt.expected), (store,), (), span)
