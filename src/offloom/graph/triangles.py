"""Count triangles. Each edge is given one direction, so that each triangle is met once."""

from __future__ import annotations

from typing import Any

import numpy as np

import offloom as ol
from offloom.graph import building
from offloom.graph.rows import (
    VERTEX,
    AnyGraph,
    Rows,
    checked_graph,
    degree,
    device_named,
    placed,
    row,
)

_NARROW = 16
"""If no row is longer, the vertices' numbers are as good an order as any."""
_PARTS = 64


def triangle_count(g: AnyGraph, *, device: str | None = None) -> int:
    """The sets of three vertices that are all joined, whichever way the edges point."""
    checked_graph(g)
    name = device_named(device)
    with ol.use(name):
        if g._is_symmetric():
            rows = g._rows(name)
            if g._widest(name) <= _NARROW:
                return _count_downwards(rows)
        else:
            rows = _both_ways(g._rows("cpu"), name)
        return (_count_by_marks if name == "cpu" else _count_by_merging)(rows)


def _both_ways(rows: Rows, device: str) -> Rows:
    csr = building.from_pairs(len(rows.starts), *_pairs(rows), None, both_ways=True)
    return Rows(*(placed(array, device) for array in csr.rows))


@ol.jit(device="cpu")
def _pairs(rows: Rows) -> tuple[Any, Any]:
    count = (rows.stops - rows.starts).sum()
    sources, targets, at = np.empty(count, VERTEX), np.empty(count, VERTEX), 0
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            sources[at], targets[at] = u, rows.targets[e]
            at += 1
    return sources, targets


@ol.jit
def _count_downwards(rows: Rows) -> int:
    found = 0
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            v = rows.targets[e]
            if v >= u:
                break
            found += _in_common(rows, int(rows.starts[u]), e, v)
    return found


def _in_common(rows: Rows, mine: int, stop: int, v: Any) -> int:
    found, theirs, end = 0, int(rows.starts[v]), int(rows.stops[v])
    while mine < stop and theirs < end:
        a, b = rows.targets[mine], rows.targets[theirs]
        found += int(a == b)
        mine += int(a <= b)
        theirs += int(b <= a)
    return found


def _upwards(rows: Rows) -> Rows:
    """The edges that lead to a vertex of higher degree. No row then has very many."""
    n = len(rows.starts)
    degrees, counts = np.empty(n, VERTEX), np.empty(n, np.int64)
    for u in range(n):
        degrees[u] = degree(rows, u)

    def leads_up(u: int, v: Any) -> Any:
        return (degrees[u] < degrees[v]) | ((degrees[u] == degrees[v]) & (u < v))

    for u in range(n):
        count = 0
        for e in row(rows, u):
            count += int(leads_up(u, rows.targets[e]))
        counts[u] = count
    stops = np.cumsum(counts)
    starts, targets = stops - counts, np.empty(counts.sum(), VERTEX)
    for u in ol.prange(n):
        at = starts[u]
        for e in row(rows, u):
            if at < stops[u]:
                targets[at] = rows.targets[e]
            at += leads_up(u, rows.targets[e])
    return Rows(starts, stops, targets)


@ol.jit
def _count_by_merging(whole: Rows) -> int:
    rows, found = _upwards(whole), 0
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            found += _in_common(rows, int(rows.starts[u]), int(rows.stops[u]), rows.targets[e])
    return found


@ol.jit
def _count_by_marks(whole: Rows) -> int:
    """For the CPU, where a thread has room for a mark on every vertex."""
    rows, n, found = _upwards(whole), len(whole.starts), np.int64(0)
    for part in range(_PARTS):
        marks = np.zeros(n, np.uint8)
        for u in range(part * n // _PARTS, (part + 1) * n // _PARTS):
            if degree(rows, u) < 2:
                continue
            for e in row(rows, u):
                marks[rows.targets[e]] = 1
            for e in row(rows, u):
                for f in row(rows, rows.targets[e]):
                    found += marks[rows.targets[f]]
            for e in row(rows, u):
                marks[rows.targets[e]] = 0
    return int(found)
