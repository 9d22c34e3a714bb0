"""Undirected graphs with weights from 1 to 255, as SciPy matrices."""

import numpy as np
from scipy import sparse

from offloom import graph


def undirected(src, dst, n: int):
    low, high = np.minimum(src, dst), np.maximum(src, dst)
    low, high = (ends[low != high].astype(np.int32) for ends in (low, high))
    half = sparse.csr_array((np.ones(len(low)), (low, high)), (n, n))
    half.data = np.random.default_rng(0).integers(1, 256, half.nnz).astype(float)
    return (half + half.T).tocsr().sorted_indices()


def kronecker(scale: int, shuffled: bool = True):
    """With Graph500's parameters, and 16 edges drawn for each vertex."""
    random, n = np.random.default_rng(1), 2**scale
    src, dst = np.zeros((2, 16 * n), np.int32)
    for _ in range(scale):
        draw = random.random(len(src), np.float32)
        src, dst = (
            2 * src + (draw >= 0.76),
            2 * dst + ((draw >= 0.57) & (draw < 0.76) | (draw >= 0.95)),
        )
    names = random.permutation(n) if shuffled else np.arange(n)
    return undirected(names[src], names[dst], n)


def grid(scale: int):
    cells = np.arange(4 ** (scale // 2)).reshape(2 ** (scale // 2), -1)
    src = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
    return undirected(src, np.r_[cells[:, 1:].ravel(), cells[1:].ravel()], cells.size)


def uniform(scale: int, degree: int = 16):
    n = 2**scale
    return undirected(*np.random.default_rng(2).integers(0, n, (2, degree * n // 2)), n)


def star(scale: int):
    return undirected(np.zeros(2**scale, int), np.arange(2**scale), 2**scale)


GENERATED = {
    "kronecker": kronecker,
    "grid": grid,
    "uniform": uniform,
    "star": star,
    "hubs-first": lambda scale: kronecker(scale, shuffled=False),
    "dense": lambda scale: uniform(scale // 2 + 2, 2 ** (scale // 2)),
}


def load(name: str, scale: int):
    """One of those, or else a file."""
    if name in GENERATED:
        return GENERATED[name](scale)
    edges = graph.read(name).to_scipy().tocoo()
    return undirected(edges.row, edges.col, edges.shape[0])
