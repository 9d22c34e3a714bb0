"""Have each group of an explicit kernel ask for the memory that a later one will use.

A group reads many short runs in turn, which the processor does not see as streams.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis.accesses import own_accesses
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import Body, Load, Loop, Prefetch, Stmt, Var
from offloom.ir.traverse import defined_in, map_bodies, map_statements, replacing, rewrite
from offloom.transform.levels import linear_in

_LEAST_AHEAD, _MOST_AHEAD = 4096, 1 << 16
"""In bytes."""


def with_prefetches(body: Body, group: Var) -> Body:
    own = defined_in(body)

    def ahead(place: Load, lanes: Lanes) -> Load | None:
        shared, offsets = zip(*map(lanes.parts, place.indices), strict=True)
        found = linear_in(group, shared[-1]) if len(shared) == 1 else None
        if place.array in own or not found or offsets[-1] is not lanes.index:
            return None
        pace = abs(found[0]) * place.type.bits // 8
        if not 0 < pace <= _MOST_AHEAD:
            return None
        later = make.add(group, make.const(-(-_LEAST_AHEAD // pace)))
        return rewrite(Load(place.array, shared), replacing({group: later}))

    def in_step(body: Body, lanes: Lanes, asked: set[Load]) -> Iterator[Stmt]:
        for stmt in body:
            places = (Load(a.array, a.indices) for a in own_accesses(stmt) if a.indices)
            for later in filter(None, (ahead(place, lanes) for place in places)):
                if later not in asked:
                    asked.add(later)
                    yield Prefetch(later, stmt.span)
            yield map_bodies(stmt, lambda inner: tuple(in_step(inner, lanes, asked)))

    def change(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Loop) and stmt.width:
            stmt = replace(stmt, body=tuple(in_step(stmt.body, Lanes(stmt), set())))
        yield stmt

    return map_statements(body, change)
