"""Fill depressions by RWFlood: the sea rises around the land, and floods it from a bucket queue.

Tiles are flooded independently, each as an island. Neighbouring tiles share a row or a column,
a seam. Each cell remembers which cell of a seam its water came from, and each tile notes the
levels at which those waters meet. These spills form a small graph, which gives the true level
of every seam. Heights are only compared and copied, so the result is exact.
"""

import numpy as np

import offloom as ol
from examples.terrain.grid import BORDER, DOWN, MISSING, RIGHT, classify

SEA = 0
DRY, QUEUED, FLOODED, OUTSIDE = range(4)


def fill(z: np.ndarray, tile: int = 128) -> np.ndarray:
    """The lowest surface on or above `z` from which all water can reach a border."""
    if min(z.shape) < 3:
        return z.copy()
    filled, sources, ends, spills = flood_tiles(z, classify(z), tile)
    order = np.argsort(spills)[: np.isfinite(spills).sum()]
    raise_to_seams(filled, sources, ends[order], spills[order], seam_count(z.shape, tile))
    return filled


def seam_count(shape: tuple[int, int], tile: int) -> int:
    return 1 + (shape[0] // tile + 1) * shape[1] + (shape[1] // tile + 1) * shape[0]


def seam_number(i: int, j: int, shape: tuple[int, int], tile: int) -> int:
    if i % tile == 0:
        return 1 + i // tile * shape[1] + j
    return 1 + (shape[0] // tile + 1) * shape[1] + j // tile * shape[0] + i


def find(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = int(parents[node])
    return node


def push(heap: np.ndarray, size: int, level: np.ndarray, cell: int) -> None:
    at = size
    while at > 0 and level[heap[(at - 1) >> 1]] > level[cell]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = cell


def pop(heap: np.ndarray, size: int, level: np.ndarray) -> int:
    lowest, last, at = int(heap[0]), heap[size - 1], 0
    while (child := 2 * at + 1) < size - 1:
        child += int(level[heap[child + 1]] < level[heap[child]])
        if level[heap[child]] >= level[last]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    return lowest


def flood_tile(
    z: np.ndarray,
    kinds: np.ndarray,
    top: int,
    left: int,
    tile: int,
    filled: np.ndarray,
    sources: np.ndarray,
    ends: np.ndarray,
    spills: np.ndarray,
) -> None:
    """Write the tile's levels and sources, and a spanning forest of its spills."""
    rows, columns = min(tile + 1, z.shape[0] - top), min(tile + 1, z.shape[1] - left)
    width = columns + 2  # A margin of `OUTSIDE` cells saves tests of the bounds.
    cells = (rows + 2) * width
    level, state = np.empty(cells), np.full(cells, OUTSIDE, np.uint8)
    source, heap = np.empty(cells, np.int32), np.empty(cells, np.int32)
    # Each bucket is a linked list of the cells in a range of heights. Only the lowest bucket is
    # put in order, by the heap. Cells under water are in the list `sunk`, and need no order.
    buckets, following = np.full(cells, -1, np.int32), np.empty(cells, np.int32)
    seams, parents = np.full(4 * tile + 1, SEA, np.int32), np.empty(4 * tile + 1, np.int32)

    low, high = np.inf, -np.inf
    for i in range(rows):
        for j in range(columns):
            if kinds[top + i, left + j] != MISSING:
                low, high = min(low, z[top + i, left + j]), max(high, z[top + i, left + j])
    scale = (cells - 2) / max(high - low, 1e-30)

    count, parents[SEA] = 1, SEA
    for i in range(rows):
        for j in range(columns):
            cell, kind = (i + 1) * width + j + 1, kinds[top + i, left + j]
            level[cell], source[cell] = z[top + i, left + j], SEA
            if kind == BORDER or (kind != MISSING and (i in (0, tile) or j in (0, tile))):
                if kind != BORDER:
                    seams[count] = seam_number(top + i, left + j, z.shape, tile)
                    source[cell] = parents[count] = count
                    count += 1
                bucket = int((level[cell] - low) * scale)
                state[cell], following[cell], buckets[bucket] = QUEUED, buckets[bucket], cell
            elif kind != MISSING:
                state[cell] = DRY

    found = 0
    for current in range(cells):
        size, sunk, cell = 0, -1, int(buckets[current])
        while cell >= 0:
            push(heap, size, level, cell)
            size, cell = size + 1, int(following[cell])
        while size > 0 or sunk >= 0:
            if sunk >= 0:
                cell, sunk = sunk, int(following[sunk])
            else:
                cell, size = pop(heap, size, level), size - 1
            state[cell], water, own = FLOODED, level[cell], source[cell]
            for k in range(8):
                other = cell + int(DOWN[k]) * width + int(RIGHT[k])
                if state[other] == DRY:
                    state[other], source[other] = QUEUED, own
                    if level[other] <= water:
                        level[other], following[other], sunk = water, sunk, other
                    elif (bucket := int((level[other] - low) * scale)) == current:
                        push(heap, size, level, other)
                        size += 1
                    else:
                        following[other], buckets[bucket] = buckets[bucket], other
                elif source[other] != own and state[other] == FLOODED:
                    a, b = find(parents, int(own)), find(parents, int(source[other]))
                    if a != b:
                        parents[max(a, b)], spills[found] = min(a, b), water
                        ends[found, 0], ends[found, 1] = seams[own], seams[source[other]]
                        found += 1

    # A seam is written by the tile below it, or to its right.
    for i in range(rows if top + rows == z.shape[0] else tile):
        for j in range(columns if left + columns == z.shape[1] else tile):
            cell = (i + 1) * width + j + 1
            filled[top + i, left + j], sources[top + i, left + j] = level[cell], seams[source[cell]]


@ol.jit
def flood_tiles(z: np.ndarray, kinds: np.ndarray, tile: int) -> tuple[np.ndarray, ...]:
    down, across = (z.shape[0] - 2) // tile + 1, (z.shape[1] - 2) // tile + 1
    filled, sources = np.empty(z.shape), np.empty(z.shape, np.int32)
    ends = np.zeros((down * across, 4 * tile, 2), np.int32)
    spills = np.full((down * across, 4 * tile), np.inf)
    for t in ol.prange(down * across):
        top, left = t // across * tile, t % across * tile
        flood_tile(z, kinds, top, left, tile, filled, sources, ends[t], spills[t])
    return filled, sources, ends.reshape(-1, 2), spills.ravel()


@ol.jit
def raise_to_seams(
    filled: np.ndarray, sources: np.ndarray, ends: np.ndarray, spills: np.ndarray, count: int
) -> None:
    """Lakes merge over the spills, which must ascend, until they spill into one that drains."""
    parents, levels = np.arange(count), np.full(count, np.inf)
    levels[SEA] = -np.inf
    for k in range(len(spills)):
        a, b = find(parents, int(ends[k, 0])), find(parents, int(ends[k, 1]))
        if levels[a] == levels[b] == np.inf:
            parents[max(a, b)] = min(a, b)
        else:
            levels[a], levels[b] = min(levels[a], spills[k]), min(levels[b], spills[k])
    for seam in range(count):
        levels[seam] = levels[find(parents, seam)]
    for i in range(filled.shape[0]):
        for j in range(filled.shape[1]):
            filled[i, j] = np.maximum(filled[i, j], levels[sources[i, j]])
