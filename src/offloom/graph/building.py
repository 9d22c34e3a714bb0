"""Sort edges into dense rows, and turn rows round. These run on the host."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import offloom as ol
from offloom.graph.rows import VERTEX, Rows, dense_rows, offset_type, row


class Csr(NamedTuple):
    offsets: Any
    targets: Any
    weights: Any
    """Or None."""

    @property
    def rows(self) -> Rows:
        return dense_rows(self.offsets, self.targets)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        n = len(self.offsets) - 1
        index = np.int32 if len(self.targets) < 2**31 else np.int64
        values = np.ones(len(self.targets)) if self.weights is None else self.weights.astype(float)
        return csr_array((values, self.targets.astype(index), self.offsets.astype(index)), (n, n))


def from_pairs(n: int, src: Any, dst: Any, weights: Any, both_ways: bool) -> Csr:
    """Two stable counting sorts leave each row in order."""
    count = len(src) * (1 + both_ways)
    by_target = _room(n, count, weights)
    _group(dst, src, weights, both_ways, by_target)
    result = transposed(by_target.rows, by_target.weights, count)
    del by_target
    kept = _drop_duplicates(result)
    if kept == count:
        return result
    lighter = None if weights is None else result.weights[:kept].copy()
    return Csr(result.offsets, result.targets[:kept].copy(), lighter)


def transposed(rows: Rows, weights: Any, count: int) -> Csr:
    result = _room(len(rows.starts), count, weights)
    _transpose(rows, weights, result)
    return result


def _room(n: int, count: int, weights: Any) -> Csr:
    own = None if weights is None else np.empty(count, weights.dtype)
    return Csr(np.zeros(n + 1, offset_type(count)), np.empty(count, VERTEX), own)


def _opened(out: Csr) -> Any:
    """Turns the rows' lengths into offsets, and gives the next free place of each."""
    for u in range(1, len(out.offsets)):
        out.offsets[u] += out.offsets[u - 1]
    return out.offsets[:-1].copy()


def _put(out: Csr, free: Any, key: Any, target: Any, weights: Any, edge: int) -> None:
    at = free[key]
    free[key] = at + 1
    out.targets[at] = target
    if weights is not None:
        out.weights[at] = weights[edge]


@ol.jit(device="cpu")
def _group(keys: Any, others: Any, weights: Any, both_ways: bool, out: Csr) -> None:
    for e in range(len(keys)):
        out.offsets[keys[e] + 1] += 1
        if both_ways:
            out.offsets[others[e] + 1] += 1
    free = _opened(out)
    for e in range(len(keys)):
        _put(out, free, keys[e], others[e], weights, e)
        if both_ways:
            _put(out, free, others[e], keys[e], weights, e)


@ol.jit(device="cpu")
def _transpose(rows: Rows, weights: Any, out: Csr) -> None:
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            out.offsets[rows.targets[e] + 1] += 1
    free = _opened(out)
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            _put(out, free, rows.targets[e], u, weights, e)


@ol.jit(device="cpu")
def _drop_duplicates(graph: Csr) -> int:
    """The lightest stays, or a NaN."""
    offsets, targets, weights = graph
    kept = start = 0
    for u in range(1, len(offsets)):
        first, stop = kept, int(offsets[u])
        for e in range(start, stop):
            if kept == first or targets[e] != targets[kept - 1]:
                targets[kept] = targets[e]
                if weights is not None:
                    weights[kept] = weights[e]
                kept += 1
            elif weights is not None:
                weights[kept - 1] = np.minimum(weights[kept - 1], weights[e])
        offsets[u], start = kept, stop
    return kept


@ol.jit(device="cpu")
def is_symmetric(rows: Rows) -> bool:
    """If so, going through the edges in order meets each row's entries in order."""
    following = rows.starts.copy()
    for u in range(len(rows.starts)):
        for e in row(rows, u):
            v = rows.targets[e]
            if following[v] == rows.stops[v] or rows.targets[following[v]] != u:
                return False
            following[v] += 1
    return True
