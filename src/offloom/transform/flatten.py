"""Make one loop of a nest that walks whole rows of dense arrays, so short rows cost nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays
from offloom.ir import make
from offloom.ir.nodes import Extent, Load, Loop, Var
from offloom.ir.traverse import rewrite_body, used_in
from offloom.ir.types import INDEX
from offloom.transform.interchange import inner_loop


def flatten(outer: Loop, facts: Facts) -> Loop | None:
    inner = inner_loop(outer)
    if (
        inner is None
        or not (outer.parallel and inner.parallel)
        or outer.reductions != inner.reductions
    ):
        return None
    if reduces_arrays(outer):
        return None
    if not outer.start == inner.start == make.ZERO:
        return None
    if not all(facts.proves(make.at_most(make.ZERO, loop.stop)) for loop in (outer, inner)):
        return None
    index, changed = Var(inner.index.name, INDEX), []

    def rule(node: Any) -> Any:
        if type(node) is not Load or not node.array.type.dense or inner.index not in node.indices:
            return node
        axis = node.indices.index(inner.index)
        # An earlier flattening leaves zeros on the axes that it has joined.
        first = axis - 1
        while first > 0 and node.indices[first] == make.ZERO:
            first -= 1
        row = make.product(Extent(node.array, a) for a in range(first + 1, axis + 1))
        if (
            first < 0
            or node.indices[first] is not outer.index
            or not facts.proves(make.equal(row, inner.stop))
        ):
            return node
        changed.append(node)
        return Load(
            node.array,
            (
                *node.indices[:first],
                *[make.ZERO] * (axis - first),
                index,
                *node.indices[axis + 1 :],
            ),
        )

    body = rewrite_body(inner.body, rule)
    if not changed or not {outer.index, inner.index}.isdisjoint(used_in(body)):
        return None
    return replace(outer, index=index, stop=make.mul(outer.stop, inner.stop), body=body)
