"""What the algorithms see of any graph: for each vertex, a sorted row of its neighbours."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

import offloom as ol

T = TypeVar("T")

VERTEX = np.uint32
"""Unsigned, so that indexing with one needs no test for a negative index."""
MOST_VERTICES = 2**31 - 1


class Rows(NamedTuple):
    """Vertex `u` has edges to `targets[starts[u]:stops[u]]`."""

    starts: Any
    stops: Any
    targets: Any


def dense_rows(offsets: Any, targets: Any) -> Rows:
    return Rows(offsets[:-1], offsets[1:], targets)


def row(rows: Rows, vertex: Any) -> range:
    return range(rows.starts[vertex], rows.stops[vertex])


def degree(rows: Rows, vertex: Any) -> int:
    return int(rows.stops[vertex]) - int(rows.starts[vertex])


def offset_type(edges: int) -> Any:
    return np.uint32 if edges < 2**32 else np.int64


def device_named(device: str | None) -> str:
    return ol.empty(0, device=device).device


def placed(array: Any, device: str) -> Any:
    if device != "cpu":
        return ol.asarray(array, device=device)
    return array if isinstance(array, np.ndarray) else np.asarray(array)


class AnyGraph(ABC):
    def __init__(self, n: int) -> None:
        self._n = n
        self._unread: list[str] = []
        """The headings of its file's columns that may have been meant as weights."""
        self._derived: dict[tuple[str, str], Any] = {}

    @property
    def n(self) -> int:
        """The number of vertices."""
        return self._n

    @property
    @abstractmethod
    def edge_count(self) -> int:
        """Of directed edges, so an undirected one counts twice unless it is a loop."""

    @abstractmethod
    def _rows(self, device: str) -> Rows: ...

    @abstractmethod
    def _reverse(self, device: str) -> Rows:
        """For each vertex, those that have an edge to it."""

    def _is_symmetric(self) -> bool:
        """True only if that is known."""
        return False

    def _weights(self, device: str) -> Any:
        """One for each of the rows' targets, or None."""
        return None

    def _kept(self, what: str, device: str, make: Callable[[], T]) -> T:
        if (what, device) not in self._derived:
            self._derived[what, device] = make()
        found: T = self._derived[what, device]
        return found

    def _widest(self, device: str) -> int:
        """The largest number of edges from one vertex."""
        return self._kept("widest", "", lambda: int(_widest(self._rows(device))))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_derived": {}}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n:,} vertices and {self.edge_count:,} edges>"


@ol.jit
def _widest(rows: Rows) -> int:
    most = 0
    for u in range(len(rows.starts)):
        most = max(most, degree(rows, u))
    return most


def checked_graph(graph: object) -> AnyGraph:
    if not isinstance(graph, AnyGraph):
        raise TypeError(
            f"expected a Graph or a DynamicGraph, not {type(graph).__name__}; "
            "make one with Graph.from_scipy, Graph.from_edges or read"
        )
    return graph


def checked_size(n: Any) -> int:
    count = operator.index(n)
    if not 0 <= count <= MOST_VERTICES:
        raise ValueError(f"a graph has from 0 to {MOST_VERTICES:,} vertices, not {count:,}")
    return count


def checked_source(graph: AnyGraph, source: Any) -> int:
    vertex = operator.index(source)
    if not 0 <= vertex < graph.n:
        raise ValueError(f"the source {vertex} is out of range for {graph.n:,} vertices")
    return vertex


def checked_ends(src: Any, dst: Any, n: int | None) -> tuple[Any, Any, int]:
    """As arrays of `VERTEX`, with the number of vertices."""
    ends = {"src": np.atleast_1d(np.asarray(src)), "dst": np.atleast_1d(np.asarray(dst))}
    if ends["src"].shape != ends["dst"].shape or ends["src"].ndim != 1:
        shapes = " and ".join(str(ids.shape) for ids in ends.values())
        raise ValueError(f"src and dst must be sequences of one length, not of shapes {shapes}")
    limit, needed = MOST_VERTICES if n is None else n, 0
    for name, ids in ends.items():
        if not len(ids):
            continue
        if ids.dtype.kind not in "iuf":
            raise TypeError(f"vertices are numbered by integers, but {name} holds {ids.dtype}")
        if ids.dtype.kind == "f" and (odd := np.flatnonzero(ids != np.floor(ids))).size:
            raise ValueError(f"{name}[{odd[0]}] is {ids[odd[0]]}, which is not a whole number")
        if ids.min() < 0 or (highest := ids.max()) >= limit:
            at = np.argmax((ids < 0) | (ids >= limit))
            raise ValueError(
                f"{name}[{at}] is {ids[at]}, which is out of range for "
                f"{'at most ' * (n is None)}{limit:,} vertices numbered from 0"
            )
        needed = max(needed, int(highest) + 1)
    sources, targets = (np.ascontiguousarray(ids, VERTEX) for ids in ends.values())
    return sources, targets, needed if n is None else n
