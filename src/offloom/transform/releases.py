"""Release each array as soon as it is no longer needed.

A variable holds a reference if it is mutable, was copied from a mutable one, or got new memory.
Any other borrows from the variable that it was made from, and so keeps that one alive.
"""

from __future__ import annotations

from typing import Any

from offloom.analysis.aliasing import bindings
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Leave,
    Let,
    Release,
    Return,
)
from offloom.ir.traverse import (
    map_bodies,
    used_in,
    walk,
)


def with_releases(whole: Body) -> Body:
    lender: dict[ArrayVar, ArrayVar] = {}
    for stmt in walk(whole):
        for variable, sources in bindings(stmt) if isinstance(stmt, Let) else ():
            if sources and not variable.mutable and not sources[0].mutable:
                lender[variable] = lender.get(sources[0], sources[0])

    def visit(body: Body, held: list[ArrayVar | int]) -> Body:
        """`held` lists the references in scope, among the labels of the enclosing blocks."""
        owned = [
            variable
            for stmt in body
            if not isinstance(stmt, Assign)
            for variable, _ in bindings(stmt)
            if variable not in lender and variable.type.space == "global"
        ]
        last: dict[Any, int] = {}
        for at, stmt in enumerate(body if owned else ()):
            given = (variable for inner in walk([stmt]) for variable, _ in bindings(inner))
            last.update((lender.get(v, v), at) for v in (*used_in([stmt]), *given))  # type: ignore[arg-type]
        ending: dict[int, list[ArrayVar]] = {}
        for variable in owned:
            ending.setdefault(last[variable], []).append(variable)
        held, owners, result = list(held), set(owned), []
        for at, stmt in enumerate(body):
            if isinstance(stmt, Leave):
                left = held[held.index(stmt.label) :]
                result += [
                    Release(array, stmt.span) for array in left if isinstance(array, ArrayVar)
                ]
            inside = [*held, stmt.label] if isinstance(stmt, Block) else held
            result.append(map_bodies(stmt, lambda inner, inside=inside: visit(inner, inside)))  # type: ignore[misc,arg-type]
            if not isinstance(stmt, Assign):
                held += (variable for variable, _ in bindings(stmt) if variable in owners)
            for array in ending.get(at, ()):
                held.remove(array)
                if not isinstance(stmt, Return | Leave):
                    result.append(Release(array, stmt.span))
        return tuple(result)

    return visit(whole, [])
