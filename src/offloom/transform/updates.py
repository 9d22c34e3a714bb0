"""Spell updates in the ways that devices need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from offloom.analysis.reductions import identity, reduction_operators
from offloom.ir.nodes import ArrayVar, Assign, Atomic, Body, Let, Load, Loop, Op, Stmt, Store, Var
from offloom.ir.traverse import early_exit, free_in, map_statements, replacing, rewrite


def with_plain_updates(body: Body) -> Body:
    """Writes `new = total + x; ...; total = new` as `total = total + x; new = total; ...`."""
    moved: dict[Stmt, Body] = {}
    for at, stmt in enumerate(body):
        match stmt:
            case Let(Var(mutable=False) as new, Op(args=(Var(mutable=True) as total, _)) as value):
                rest = body[at + 1 :]
                use = next((s for s in rest if total in free_in((s,)) or early_exit((s,))), None)
                if isinstance(use, Assign) and use.variable is total and use.value is new:
                    moved[stmt] = Assign(total, value, use.span), Let(new, total, stmt.span)
                    moved[use] = ()
    return tuple(new for stmt in body for new in moved.get(stmt, (stmt,)))


def with_atomics(body: Body, operators: Mapping[ArrayVar, str]) -> Body:
    """The body must reduce into each of the arrays with its operator."""
    assert not operators or reduction_operators(body, set(operators), exact=False) == operators

    def change(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Store) and (operator := operators.get(stmt.array)):
            place = Load(stmt.array, stmt.indices)
            if isinstance(stmt.value, Op) and stmt.value.name == operator:
                others = [arg for arg in stmt.value.args if arg != place]
            else:
                others = []
            whole = rewrite(stmt.value, replacing({place: identity(operator, place.type)}))
            term = others[0] if len(others) == 1 else whole
            yield Atomic(operator, stmt.array, stmt.indices, term, stmt.span)
        elif isinstance(stmt, Loop):
            yield replace(
                stmt, reductions=tuple(r for r in stmt.reductions if r.target not in operators)
            )
        else:
            yield stmt

    return map_statements(body, change) if operators else body
