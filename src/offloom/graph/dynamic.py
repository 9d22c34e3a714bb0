"""A graph whose edges come and go in batches.

Each row lies sorted in a block of one pool, with room to spare. A row that outgrows its block moves
to a new one at the pool's end, and when the pool is full all rows are packed into a new one.
"""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

import offloom as ol
from offloom.graph import building
from offloom.graph.rows import (
    VERTEX,
    AnyGraph,
    Rows,
    checked_ends,
    checked_size,
    degree,
    device_named,
    offset_type,
    placed,
)

_POOL_SPARE = 4
"""A new pool has room for a quarter more."""


class _Batch(NamedTuple):
    """Row `vertices[k]` has the targets from `offsets[k]` to `offsets[k + 1]`, in order."""

    vertices: Any
    offsets: Any
    targets: Any


class _Blocks(NamedTuple):
    rows: Rows
    ends: Any
    """Of the rows' blocks."""
    used: int
    """Of the pool."""
    edges: int


class DynamicGraph(AnyGraph):
    """A set of directed edges among `n` vertices, which lives on one device."""

    def __init__(self, n: int, *, device: str | None = None) -> None:
        super().__init__(checked_size(n))
        self.device = device_named(device)
        nothing = np.zeros(self.n, VERTEX)
        self._out = self._blocks_of(Rows(nothing, nothing, np.empty(0, VERTEX)), 0)
        self._in: _Blocks | None = None
        """The reverse edges, once an algorithm has asked for them."""

    @property
    def edge_count(self) -> int:
        return self._out.edges

    def __copy__(self) -> DynamicGraph:
        return copy.deepcopy(self)

    def insert_edges(self, src: Any, dst: Any) -> None:
        """Edges that are there already stay as they are."""
        self._change(self._inserted, src, dst)

    def delete_edges(self, src: Any, dst: Any) -> None:
        """Edges that are not there are passed over."""
        self._change(self._deleted, src, dst)

    def to_scipy(self) -> Any:
        """A new `csr_array` with 1.0 for each edge."""
        offsets, targets = _packed(self._rows("cpu"), self.edge_count)
        return building.Csr(offsets, targets, None).to_scipy()

    def _change(self, change: Any, src: Any, dst: Any) -> None:
        sources, targets, _ = checked_ends(src, dst, self.n)
        reverse, self._in, self._derived = self._in, None, {}
        with ol.use(self.device):
            self._out = change(self._out, _batch_of(sources, targets))
            self._in = reverse and change(reverse, _batch_of(targets, sources))

    def _blocks_of(self, rows: Rows, edges: int, spare: int = 0) -> _Blocks:
        with ol.use(self.device):
            used = _room_for(rows)
            size = used + used // _POOL_SPARE + spare
            starts, stops, ends = (self._empty(self.n, offset_type(size)) for _ in range(3))
            blocks = _Blocks(Rows(starts, stops, self._empty(size, VERTEX)), ends, used, edges)
            _repack(rows, blocks.rows, ends)
        return blocks

    def _empty(self, size: int, dtype: Any) -> Any:
        if self.device == "cpu":
            return np.empty(size, dtype)
        return ol.empty(size, dtype, device=self.device)

    def _inserted(self, blocks: _Blocks, batch: _Batch) -> _Blocks:
        """It allocates before it changes anything, so too little memory loses no edge."""
        batch = _Batch(*(placed(array, self.device) for array in batch))
        places, news = (self._empty(len(own), np.int64) for own in (batch.targets, batch.vertices))
        added, wanted = _locate(blocks.rows, blocks.ends, batch, places, news)
        if blocks.used + wanted > len(blocks.rows.targets):
            blocks = self._blocks_of(blocks.rows, blocks.edges, wanted)
            added, wanted = _locate(blocks.rows, blocks.ends, batch, places, news)
            if blocks.used + wanted > len(blocks.rows.targets):
                blocks = self._blocks_of(blocks.rows, blocks.edges, wanted)
        _insert(blocks.rows, blocks.ends, blocks.used, batch, places, news)
        return blocks._replace(used=blocks.used + wanted, edges=blocks.edges + added)

    def _deleted(self, blocks: _Blocks, batch: _Batch) -> _Blocks:
        return blocks._replace(edges=blocks.edges - _delete(blocks.rows, batch))

    def _on(self, device: str, name: str, rows: Rows) -> Rows:
        return self._kept(name, device, lambda: Rows(*(placed(own, device) for own in rows)))

    def _rows(self, device: str) -> Rows:
        return self._on(device, "rows", self._out.rows)

    def _reverse(self, device: str) -> Rows:
        if self._in is None:
            turned = building.transposed(self._rows("cpu"), None, self.edge_count)
            self._in = self._blocks_of(turned.rows, self.edge_count)
        return self._on(device, "reverse", self._in.rows)


def _batch_of(sources: Any, targets: Any) -> _Batch:
    keys = sources.astype(np.uint64) << 32 | targets
    keys.sort()
    return _Batch(*_grouped(keys))


@ol.jit(device="cpu")
def _grouped(keys: Any) -> tuple[Any, Any, Any]:
    vertices, targets = np.empty(len(keys), VERTEX), np.empty(len(keys), VERTEX)
    offsets, rows, count = np.empty(len(keys) + 1, np.int64), 0, 0
    for i in range(len(keys)):
        if i == 0 or keys[i] >> 32 != keys[i - 1] >> 32:
            vertices[rows], offsets[rows] = keys[i] >> 32, count
            rows += 1
        if i == 0 or keys[i] != keys[i - 1]:
            targets[count] = keys[i] & 0xFFFFFFFF
            count += 1
    offsets[rows] = count
    return vertices[:rows], offsets[: rows + 1], targets[:count]


def _block_for(length: Any) -> Any:
    return length + (length >> 3) + (length > 0)


@ol.jit
def _room_for(rows: Rows) -> int:
    room = 0
    for u in range(len(rows.starts)):
        room += _block_for(degree(rows, u))
    return room


def _copy_row(rows: Rows, u: Any, pool: Any, start: int) -> None:
    for j in ol.prange(degree(rows, u)):
        pool[start + j] = rows.targets[int(rows.starts[u]) + j]


@ol.jit
def _repack(old: Rows, new: Rows, ends: Any) -> None:
    used = 0
    for u in range(len(ends)):
        new.starts[u] = used
        used += _block_for(degree(old, u))
    for u in ol.prange(len(ends)):
        start = int(new.starts[u])
        new.stops[u], ends[u] = start + degree(old, u), start + _block_for(degree(old, u))
        _copy_row(old, u, new.targets, start)


@ol.jit(device="cpu")
def _packed(rows: Rows, edges: int) -> tuple[Any, Any]:
    offsets, targets = np.zeros(len(rows.starts) + 1, np.int64), np.empty(edges, VERTEX)
    offsets[1:] = np.cumsum(rows.stops - rows.starts)
    for u in ol.prange(len(rows.starts)):
        _copy_row(rows, u, targets, int(offsets[u]))
    return offsets, targets


def _first_not_below(targets: Any, low: int, high: int, wanted: Any) -> int:
    while low < high:
        middle = (low + high) >> 1
        is_below = targets[middle] < wanted
        low, high = middle + 1 if is_below else low, high if is_below else middle
    return low


@ol.jit
def _locate(rows: Rows, ends: Any, batch: _Batch, places: Any, news: Any) -> tuple[int, int]:
    """Finds each edge's place in its row, or -1 if it is there, and each row's new edges.

    Gives their number, and the room that the rows which must move will take.
    """
    added = wanted = 0
    for k in ol.prange(len(news)):
        u, count = batch.vertices[k], 0
        start, stop = int(rows.starts[u]), int(rows.stops[u])
        for i in ol.prange(batch.offsets[k], batch.offsets[k + 1]):
            at = _first_not_below(rows.targets, start, stop, batch.targets[i])
            is_new = at == stop or rows.targets[at] != batch.targets[i]
            places[i] = at - start if is_new else -1
            count += int(is_new)
        news[k] = count
        added += count
        wanted += _block_for(stop - start + count) * int(stop + count > ends[u])
    return added, wanted


@ol.jit
def _insert(rows: Rows, ends: Any, used: int, batch: _Batch, places: Any, news: Any) -> None:
    """Merges from the back, which can be done in place."""
    pool, homes = rows.targets, np.empty(len(news), np.int64)
    for k in range(len(news)):
        u = batch.vertices[k]
        moves = rows.stops[u] + news[k] > ends[u]
        homes[k] = used if moves else rows.starts[u]
        used += _block_for(degree(rows, u) + int(news[k])) * int(moves)
    for k in ol.prange(len(news)):
        u, home, shift = batch.vertices[k], int(homes[k]), int(news[k])
        start, rest = int(rows.starts[u]), degree(rows, u)
        rows.starts[u], rows.stops[u] = home, home + rest + shift
        if home != start:
            ends[u] = home + _block_for(rest + shift)
        for i in range(batch.offsets[k + 1] - 1, batch.offsets[k] - 1, -1):
            if (place := int(places[i])) >= 0:
                for j in range(rest - 1, place - 1, -1):
                    pool[home + shift + j] = pool[start + j]
                rest, shift = place, shift - 1
                pool[home + shift + place] = batch.targets[i]
        for j in range(rest if home != start else 0):
            pool[home + j] = pool[start + j]


@ol.jit
def _delete(rows: Rows, batch: _Batch) -> int:
    pool, deleted = rows.targets, 0
    for k in ol.prange(len(batch.vertices)):
        u, gap = batch.vertices[k], 0
        rest, stop = int(rows.starts[u]), int(rows.stops[u])
        for i in range(batch.offsets[k], batch.offsets[k + 1]):
            at = _first_not_below(pool, rest, stop, batch.targets[i])
            if at < stop and pool[at] == batch.targets[i]:
                for j in range(rest, at if gap else rest):
                    pool[j - gap] = pool[j]
                rest, gap = at + 1, gap + 1
        for j in range(rest, stop if gap else rest):
            pool[j - gap] = pool[j]
        rows.stops[u] = stop - gap
        deleted += gap
    return deleted
