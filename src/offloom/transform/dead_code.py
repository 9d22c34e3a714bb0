"""Remove what nothing observes: variables, stores to arrays that are never read, empty loops."""

from __future__ import annotations

from collections import defaultdict

from offloom.ir.nodes import (
    Assign,
    Block,
    Body,
    Check,
    If,
    Leave,
    Let,
    Loop,
    Stmt,
    Store,
    Variable,
)
from offloom.ir.traverse import (
    allocations,
    bodies,
    map_bodies,
    map_statements,
    operands,
    variables,
    walk,
)


def without_checks(body: Body) -> Body:
    return map_statements(body, lambda stmt: () if isinstance(stmt, Check) else (stmt,))


def remove_dead_code(body: Body) -> Body:
    fresh = allocations(walk(body))
    parents: dict[Stmt, Stmt] = {}
    givers: dict[Variable, list[Stmt]] = defaultdict(list)
    pending: list[Stmt] = []
    labels = set()
    for stmt in walk(body):
        for inner in bodies(stmt):
            parents.update(dict.fromkeys(inner, stmt))
        if isinstance(stmt, Let | Assign):
            givers[stmt.variable].append(stmt)
        elif isinstance(stmt, Store) and stmt.array in fresh:
            givers[stmt.array].append(stmt)
        elif not isinstance(stmt, If | Loop | Block):
            pending.append(stmt)
            if isinstance(stmt, Leave):
                labels.add(stmt.label)

    live: set[Stmt] = set()
    while pending:
        if (stmt := pending.pop()) not in live:
            live.add(stmt)
            if stmt in parents:
                pending.append(parents[stmt])
            for variable in variables(*operands(stmt)):
                pending += givers.pop(variable, ())

    def keep(body: Body) -> Body:
        kept: list[Stmt] = []
        for stmt in body:
            if stmt in live:
                unused = isinstance(stmt, Block) and not (stmt.label in labels or stmt.appends)
                kept += (
                    keep(stmt.body)
                    if isinstance(stmt, Block) and unused
                    else [map_bodies(stmt, keep)]
                )
        return tuple(kept)

    return keep(body)
