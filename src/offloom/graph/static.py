"""A graph that does not change, in compressed sparse rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from offloom.graph import building
from offloom.graph.building import Csr
from offloom.graph.rows import (
    VERTEX,
    AnyGraph,
    Rows,
    checked_ends,
    checked_size,
    dense_rows,
    offset_type,
    placed,
)


class Graph(AnyGraph):
    """Made by `from_edges`, `from_scipy` or `read`. It keeps a copy on each device that uses it."""

    def __init__(self, csr: Csr, is_symmetric: bool | None = None) -> None:
        if not isinstance(csr, Csr):
            raise TypeError("make a Graph with Graph.from_scipy, Graph.from_edges or read")
        super().__init__(len(csr.offsets) - 1)
        self._csr, self._symmetric = csr, is_symmetric

    @classmethod
    def from_edges(
        cls, src: Any, dst: Any, weights: Any = None, directed: bool = True, n: int | None = None
    ) -> Graph:
        """Of duplicate edges the lightest stays. Without `n`, the highest vertex is the last."""
        sources, targets, count = checked_ends(src, dst, None if n is None else checked_size(n))
        if weights is not None:
            if (shape := np.shape(weights)) != sources.shape:
                raise ValueError(f"there are {len(sources):,} edges, but weights of shape {shape}")
            weights = _narrowed(np.asarray(weights))
        csr = building.from_pairs(count, sources, targets, weights, not directed)
        return cls(csr, None if directed else True)

    @classmethod
    def from_scipy(cls, m: Any) -> Graph:
        """Each stored entry `m[u, v]`, even a zero, is an edge from `u` to `v` of that weight."""
        if not hasattr(m, "tocsr"):
            raise TypeError(
                f"expected a SciPy sparse matrix, not {type(m).__name__}; "
                "scipy.sparse.csr_array makes one"
            )
        if len(m.shape) != 2 or m.shape[0] != m.shape[1]:
            raise ValueError(f"a graph's matrix must be square, not of shape {m.shape}")
        checked_size(m.shape[0])
        matrix = m.tocsr()
        offsets, targets = matrix.indptr, matrix.indices[: matrix.indptr[-1]]
        if (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the matrix's indptr does not rise")
        if len(targets) and not 0 <= targets.min() <= targets.max() < m.shape[0]:
            raise ValueError(f"the matrix has indices out of range for {m.shape[0]:,} vertices")
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        count = int(matrix.indptr[-1])
        offsets, targets = matrix.indptr.astype(offset_type(count)), matrix.indices[:count]
        return cls(Csr(offsets, targets.astype(VERTEX), _narrowed(matrix.data[:count])))

    @property
    def edge_count(self) -> int:
        return len(self._csr.targets)

    def to_scipy(self) -> Any:
        """A new `csr_array` of the weights, as float64."""
        return self._csr.to_scipy()

    def _on(self, device: str, name: str, csr: Csr) -> Rows:
        arrays = (csr.offsets, csr.targets)
        return self._kept(name, device, lambda: dense_rows(*(placed(a, device) for a in arrays)))

    def _rows(self, device: str) -> Rows:
        return self._on(device, "rows", self._csr)

    def _is_symmetric(self) -> bool:
        if self._symmetric is None:
            self._symmetric = building.is_symmetric(self._csr.rows)
        return self._symmetric

    def _reverse(self, device: str) -> Rows:
        if self._is_symmetric():
            return self._rows(device)
        turned = self._kept(
            "transposed", "", lambda: building.transposed(self._csr.rows, None, self.edge_count)
        )
        return self._on(device, "reverse", turned)

    def _weights(self, device: str) -> Any:
        if self._csr.weights is None:
            return None
        return self._kept("weights", device, lambda: placed(self._csr.weights, device))


def _narrowed(weights: Any) -> Any:
    """A copy in the smallest of three types that changes no value; None if all are 1."""
    if weights.dtype.kind not in "biuf":
        raise TypeError(f"weights must be real numbers, not {weights.dtype}")
    if (weights == 1).all():
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if ((narrow := weights.astype(dtype)) == weights).all():
                return narrow
    return weights.astype(np.float64)
