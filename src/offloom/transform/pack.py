"""Copy a column that every iteration of a loop reads to a vector, in which it is contiguous."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Body, Load, Loop
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import is_stable, map_statements, replacing, rewrite, substitute, variables
from offloom.transform.invariants import exists, unless_empty


def pack(
    loop: Loop, inner: Loop, wanted: set[Load], facts: Facts, aliases: Aliases, failure: int
) -> Body | None:
    """Those of the `wanted` reads in the inner loop that are the same in every outer iteration."""
    dependences, ends = Dependences(loop, facts, aliases), (inner.start, inner.stop)
    varying = dependences.varying - {inner.index}
    if not all(map(is_stable, ends)) or not varying.isdisjoint(variables(*ends)):
        return None
    writes, code = [a for a in dependences.accesses if a.writes], Sketch(inner.span)
    places: dict[Any, Load] = {}
    for read in dependences.accesses:
        load = Load(read.array, read.indices)
        if load not in wanted or load in places or not varying.isdisjoint(variables(load)):
            continue
        with facts.scope():
            facts.learn(make.less(loop.start, loop.stop))
            facts.count(inner.index, *ends)
            if not (
                exists(load, facts) and all(dependences.never_touches(read, w) for w in writes)
            ):
                continue
        column = code.array(
            read.array.name, load.type, (make.trips(*ends),), "global", failure=failure
        )
        with code.loop("i", *ends, parallel=True) as at:
            value = rewrite(load, replacing({inner.index: at}))
            code.store(column, (make.sub(at, inner.start),), value)
        places[load] = Load(column, (make.sub(inner.index, inner.start),))
    if not places:
        return None
    packed = replace(inner, body=substitute(inner.body, places))
    code.emit(
        *map_statements(
            (loop,), lambda s: (packed,) if isinstance(s, Loop) and s.index is inner.index else (s,)
        )
    )
    return (unless_empty(loop, code.body),)
