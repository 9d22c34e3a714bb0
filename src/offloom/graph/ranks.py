"""PageRank."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import offloom as ol
from offloom.graph.rows import AnyGraph, Rows, checked_graph, degree, device_named, row


def pagerank(
    g: AnyGraph,
    damping: float = 0.85,
    tol: float = 1e-6,
    max_iter: int = 100,
    *,
    device: str | None = None,
) -> Any:
    """Ranks that sum to 1. Weights play no part, and a vertex without edges gives to all alike.

    It stops after a round that changes the ranks by less than `tol` in all, or after `max_iter`.
    """
    ranks, name = np.empty(checked_graph(g).n), device_named(device)
    if not 0 <= damping <= 1:
        raise ValueError(f"damping must be from 0 to 1, not {damping}")
    if not tol >= 0 or operator.index(max_iter) < 0:
        raise ValueError(f"tol and max_iter cannot be negative, but are {tol} and {max_iter}")
    if g.n:
        with ol.use(name):
            _iterate(g._rows(name), g._reverse(name), float(damping), float(tol), max_iter, ranks)
    return ranks


@ol.jit
def _iterate(rows: Rows, reverse: Rows, damping: float, tol: float, most: int, ranks: Any) -> None:
    n = len(ranks)
    ranks[:] = 1 / n
    shares = np.empty(n)
    for _ in range(most):
        dangling = change = np.float64(0)
        for u in range(n):
            edges = degree(rows, u)
            shares[u] = ranks[u] / max(edges, 1)
            dangling += ranks[u] * (edges == 0)
        base = (1 - damping + damping * dangling) / n
        for v in range(n):
            total = np.float64(0)
            for e in row(reverse, v):
                total += shares[reverse.targets[e]]
            rank = base + damping * total
            change += abs(rank - ranks[v])
            ranks[v] = rank
        if change < tol:
            break
