"""Update a variable itself, where the code updates a copy and then copies that back.

Helpers that take a total and return it leave this pattern, which hides reductions and scans.
"""

from __future__ import annotations

from typing import Any

from offloom.ir.nodes import Assign, Body, Let, Var
from offloom.ir.traverse import (
    early_exit,
    free_in,
    has_loop,
    map_bodies,
    substitute,
)


def coalesce(body: Body) -> Body:
    if not has_loop(body):
        return body
    body = tuple(map_bodies(stmt, coalesce) for stmt in body)
    fresh = {s.variable: s for s in body if isinstance(s, Let) and s.value is None}
    taken: dict[Any, int] = {}
    for at, stmt in enumerate(body):
        match stmt:
            case Assign(Var() as target, Var(mutable=True) as source):
                if (source, target) in taken:
                    start = taken[source, target]
                    between, outside = body[start + 1 : at], (*body[:start], *body[at + 1 :])
                    others = tuple(other for other in outside if other is not fresh[source])
                    if not (
                        target in free_in(between)
                        or early_exit(between)
                        or source in free_in(others)
                    ):
                        before = (other for other in body[:start] if other is not fresh[source])
                        return coalesce(
                            (*before, *substitute(between, {source: target}), *body[at + 1 :])
                        )
                elif target in fresh:
                    taken[target, source] = at
    return body
