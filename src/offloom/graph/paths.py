"""Shortest paths from one vertex."""

from __future__ import annotations

from typing import Any

import numpy as np

import offloom as ol
from offloom.graph.rows import (
    VERTEX,
    AnyGraph,
    Rows,
    checked_graph,
    checked_source,
    degree,
    device_named,
    row,
)

_EDGE_SHARE, _VERTEX_SHARE = 20, 24
"""A frontier that has such a part of all edges, or has grown to such a part of all vertices, is
better found by the vertices that are still unreached."""
_STEP = 8.0
_NEAR, _FAR = 0, 1


def bfs(g: AnyGraph, source: int, *, device: str | None = None) -> Any:
    """For each vertex, the fewest edges that lead there from the source; -1 if none do."""
    start, name = checked_source(checked_graph(g), source), device_named(device)
    depths = np.empty(g.n, np.int32)
    with ol.use(name):
        limit = max(g.edge_count // _EDGE_SHARE, g.n // 2)
        _search(g._rows(name), g._reverse(name), start, limit, g._widest(name), depths)
    return depths


def _push(queue: Any, lengths: Any, which: int, vertex: Any) -> None:
    queue[ol.atomic.add(lengths, which, 1)] = vertex


@ol.jit
def _search(rows: Rows, reverse: Rows, source: int, limit: int, widest: int, depths: Any) -> None:
    n = len(depths)
    queue, tail = np.empty(n, VERTEX), np.ones(1, np.int64)
    depths[:] = -1
    depths[source], queue[0] = 0, source
    head, end, level = 0, 1, 0
    while head < end:
        while head < end and _edges_from(rows, queue, head, end, limit // max(widest, 1)) <= limit:
            level += 1
            for i in ol.prange(head, end):
                u = queue[i]
                for e in ol.prange(rows.starts[u], rows.stops[u]):
                    v = rows.targets[e]
                    if depths[v] < 0 and ol.atomic.compare_exchange(depths, v, -1, level) < 0:
                        _push(queue, tail, 0, v)
            head, end = end, int(tail[0])
        if head < end:
            level = _search_backwards(reverse, depths, level, end - head)
            for w in ol.prange(n):
                if depths[w] == level:
                    _push(queue, tail, 0, w)
            head, end = end, int(tail[0])


def _edges_from(rows: Rows, queue: Any, head: int, end: int, few: int) -> int:
    """Or 0, for so few vertices that it cannot matter."""
    edges = 0
    for i in range(head, end if end - head > few else head):
        edges += degree(rows, queue[i])
    return edges


def _search_backwards(reverse: Rows, depths: Any, level: int, size: int) -> int:
    """Each unreached vertex looks for a parent, until the frontier is small again."""
    n, before = len(depths), 0
    while size > before or size > n // _VERTEX_SHARE:
        is_frontier = depths == level
        level, before, size = level + 1, size, 0
        for v in ol.prange(n):
            if (depths[v] < 0) & (reverse.starts[v] < reverse.stops[v]):
                for e in row(reverse, v):
                    if is_frontier[reverse.targets[e]]:
                        depths[v] = level
                        size += 1
                        break
    return level


def sssp(g: AnyGraph, source: int, *, device: str | None = None) -> Any:
    """For each vertex, the least sum of weights on a path from the source; inf if there is none."""
    start, name = checked_source(checked_graph(g), source), device_named(device)
    if (weights := g._weights(name)) is None:
        if g._unread:
            raise ValueError(
                f"the file had no column of weights, but had {', '.join(map(repr, g._unread))}; "
                "name one in read(..., weight=), or count edges with bfs"
            )
        depths = bfs(g, start, device=name)
        return np.where(depths < 0, np.inf, depths)
    distances = np.empty(g.n)
    with ol.use(name):
        step = g._kept("step", "", lambda: _step_for(g))
        _step_outwards(g._rows(name), weights, start, step, distances)
    return distances


def _step_for(g: AnyGraph) -> float:
    """Short enough that few vertices are visited twice, and long enough to hold many."""
    rows, weights = g._rows("cpu"), g._weights("cpu")
    if not weights.min() >= 0:
        edge = int(np.argmin(weights >= 0))
        raise ValueError(
            f"sssp needs weights that are not negative or NaN, but the edge from "
            f"{np.searchsorted(rows.stops, edge, 'right')} to {rows.targets[edge]} "
            f"weighs {weights[edge]}"
        )
    sample = weights[:: len(weights) // 4096 + 1]
    usual = sample[(sample > 0) & (sample < np.inf)]
    degrees = (rows.stops - rows.starts).astype(float)
    met_degree = np.einsum("i,i", degrees, degrees) / g.edge_count
    typical = float(np.sort(usual)[len(usual) // 2]) if len(usual) else 1.0
    return min(typical / float(met_degree), 1e300) * _STEP


@ol.jit
def _step_outwards(rows: Rows, weights: Any, source: int, step: float, distances: Any) -> None:
    """Delta-stepping with two buckets: up to `bound`, and beyond.

    Each has two queues, which take turns. No queue holds a vertex twice.
    """
    n = len(distances)
    near, far, lengths = np.empty((2, n), VERTEX), np.empty((2, n), VERTEX), np.zeros(2, np.int64)
    queued_in = np.zeros(n, np.int64)
    distances[:] = np.inf
    distances[source], near[0, 0] = 0, source
    size, turn, side, edges = 1, 0, 0, np.int64(0)
    bound, width, nearest = step, step, 0.0
    while size > 0 or lengths[_FAR] > 0:
        turn += 1
        now, following = near[1 - turn % 2], near[turn % 2]
        lengths[_NEAR] = 0
        if size > 0:
            for i in ol.prange(size):
                u = now[i]
                own = distances[u]
                edges += degree(rows, u)
                for e in ol.prange(rows.starts[u], rows.stops[u]):
                    v, new = rows.targets[e], own + weights[e]
                    if new < distances[v]:
                        old = ol.atomic.min(distances, v, new)
                        if new <= bound:
                            if ol.atomic.exchange(queued_in, v, turn) != turn:
                                _push(following, lengths, _NEAR, v)
                        elif old == np.inf:
                            _push(far[side], lengths, _FAR, v)
        else:
            waiting, done, least = int(lengths[_FAR]), bound, np.inf
            # Going through those who wait should not cost more than the edges did.
            width = 2 * width if edges < 2 * waiting else max(step, width / 2)
            lengths[_FAR], side, edges = 0, 1 - side, np.int64(0)
            bound = max(bound + width, nearest)
            for i in ol.prange(waiting):
                w = far[1 - side, i]
                if distances[w] > bound:
                    least = min(least, float(distances[w]))
                    _push(far[side], lengths, _FAR, w)
                elif distances[w] > done:
                    _push(following, lengths, _NEAR, w)
            nearest = least if lengths[_NEAR] == 0 else 0.0
        size = int(lengths[_NEAR])
