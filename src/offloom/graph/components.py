"""Connected components, by joining trees whose roots are their lowest vertices."""

from __future__ import annotations

from typing import Any

import numpy as np

import offloom as ol
from offloom.graph.rows import VERTEX, AnyGraph, Rows, checked_graph, device_named

_FIRST_EDGES = 2
_SAMPLES = 64


def connected_components(g: AnyGraph, *, device: str | None = None) -> Any:
    """For each vertex, the number of its component, whichever way the edges point.

    Components are numbered from 0, in the order of their lowest vertices.
    """
    labels, name = np.empty(checked_graph(g).n, np.int32), device_named(device)
    if g.n:
        with ol.use(name):
            _label(g._rows(name), g._is_symmetric(), labels)
    return labels


def _join(parents: Any, u: int, v: Any) -> None:
    mine, theirs = parents[u], parents[v]
    while mine != theirs:
        high, low = max(mine, theirs), min(mine, theirs)
        above = parents[high]
        if above == high:
            above = ol.atomic.compare_exchange(parents, high, high, low)
            if above == high:
                break
        mine, theirs = parents[above], parents[low]


def _flatten(parents: Any) -> None:
    for v in ol.prange(len(parents)):
        above = parents[v]
        while parents[above] != above:
            above = parents[above]
            parents[v] = above


def _commonest(parents: Any) -> Any:
    """Most likely, if one root has most of the vertices."""
    best, lead = parents[0], 0
    for k in range(_SAMPLES):
        root = parents[k * len(parents) // _SAMPLES]
        best = root if lead == 0 else best
        lead += 1 if root == best else -1
    return best


@ol.jit
def _label(rows: Rows, is_symmetric: bool, labels: Any) -> None:
    """A few edges of each vertex find most of the largest component, whose others are skipped."""
    n = len(labels)
    parents = np.arange(n, dtype=VERTEX)
    for k in range(_FIRST_EDGES):
        for u in ol.prange(n):
            if int(rows.starts[u]) + k < rows.stops[u]:
                _join(parents, u, rows.targets[int(rows.starts[u]) + k])
        _flatten(parents)
    largest = _commonest(parents)
    for u in ol.prange(n):
        if not (is_symmetric and parents[u] == largest):
            for e in ol.prange(int(rows.starts[u]) + _FIRST_EDGES, rows.stops[u]):
                _join(parents, u, rows.targets[e])
    _flatten(parents)
    numbers, count = np.empty(n, np.int32), np.int32(0)
    for u in range(n):
        numbers[u] = count
        count += parents[u] == u
    for u in range(n):
        labels[u] = numbers[parents[u]]
