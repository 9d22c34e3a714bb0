"""Nests in which both loops carry dependences, such as Gauss-Seidel or an edit distance.

If all accesses to a written array lie near the inner loop's index, a row can start as soon as the
one above is a few iterations ahead. Then tiles along a diagonal are independent, too.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access
from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import scalar_reductions
from offloom.analysis.reductions import keeps_an_order
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add, const, mul, sub
from offloom.ir.nodes import Expr, Loop, Reduction
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import defined_in, has_loop, is_stable, variables, walk
from offloom.support.remarks import Refusal

_LONGEST_LAG = 16


class Front(NamedTuple):
    at: int
    """Where the inner loop stands in the outer one's body."""
    lag: int
    reductions: tuple[Reduction, ...]
    has_edges: bool
    """The statements around the inner loop take part, as if they were at its ends."""


def front_of(loop: Loop, facts: Facts, aliases: Aliases, exact: bool) -> Front | None:
    nested = [stmt for stmt in loop.body if has_loop([stmt])]
    if len(nested) != 1 or not isinstance(inner := nested[0], Loop):
        return None
    ends, at = (inner.start, inner.stop), loop.body.index(inner)
    reductions = scalar_reductions(loop, exact)
    if (
        isinstance(reductions, Refusal)
        or keeps_an_order(loop.body, reductions)
        or not all(map(is_stable, ends))
        or not defined_in(loop.body).isdisjoint(variables(*ends))
    ):
        return None
    dependences, symbols, lag, has_edges = (
        Dependences(loop, facts, aliases),
        facts.symbols,
        1,
        False,
    )
    before, after = set(walk(loop.body[:at])), set(walk(loop.body[at + 1 :]))

    def spread(accesses: list[Access], axis: int, sign: int) -> int | None:
        offsets = []
        for access in accesses:
            column: Expr = inner.index
            if access.stmt in before or access.stmt in after:
                column = ends[access.stmt in after]
            gap = sub(access.indices[axis], mul(const(sign), column))
            offsets.append(symbols.polynomial(gap))
        gaps = [poly.value_of(poly.minus(offset, offsets[0])) for offset in offsets]
        known = [(gap, a.writes) for gap, a in zip(gaps, accesses, strict=True) if gap is not None]
        if len(known) < len(gaps) or not dependences.is_invariant(offsets[0]):
            return None
        return max(abs(gap - other) for gap, writes in known if writes for other, _ in known)

    groups = dependences.by_array()
    for array, own in groups.items():
        if not any(access.writes for access in own):
            continue
        if array in dependences.varying or any(aliases.may_share(array, a) for a in groups):
            return None
        if dependences.own_axis(own) is not None:
            continue
        spreads = (spread(own, axis, sign) for axis in range(array.type.ndim) for sign in (1, -1))
        least = min((found for found in spreads if found is not None), default=_LONGEST_LAG)
        lag = max(lag, least + 1)
        has_edges |= any(access.stmt in before or access.stmt in after for access in own)
    if lag > _LONGEST_LAG or (has_edges and loop.index in variables(*ends)):
        return None
    return Front(at, lag, reductions, has_edges)


def in_waves(loop: Loop, front: Front, height: Expr, width: Expr, code: Sketch) -> Loop:
    """For a perfect, rectangular nest. Gives the nest of one tile.

    The rows of a tile lean back by the lag, which over its height must not exceed its width. Each
    band of rows runs two tiles behind the one above.
    """
    inner = loop.body[front.at]
    assert isinstance(inner, Loop)
    lag = const(front.lag)
    bands = code.let("bands", make.pieces(make.trips(loop.start, loop.stop), height))
    reach = add(make.trips(inner.start, inner.stop), mul(sub(height, ONE), lag))
    tiles = code.let("tiles", make.pieces(reach, width))
    with code.loop("wave", ZERO, add(add(bands, bands), tiles)) as wave:
        first = code.let("first", make.pieces(make.trips(tiles, add(wave, ONE)), const(2)))
        stop = code.let("stop", make.op("min", add(make.op("shr", wave, ONE), ONE), bands))
        with code.loop("band", first, stop, parallel=True, reductions=front.reductions) as band:
            top = code.let("top", add(loop.start, mul(band, height)))
            left = code.let("left", add(inner.start, mul(sub(wave, add(band, band)), width)))
            edge = sub(left, mul(sub(loop.index, top), lag))
            row = replace(
                inner,
                start=make.op("max", edge, inner.start),
                stop=make.op("min", add(edge, width), inner.stop),
            )
            bottom = make.op("min", add(top, height), loop.stop)
            tile = replace(loop, start=top, stop=bottom, body=(*loop.body[:-1], row))
            code.emit(tile)
    return tile
