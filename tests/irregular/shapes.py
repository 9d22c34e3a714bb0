"""Graphs of the shapes that matter, as SciPy matrices with whole weights."""

import numpy as np
from scipy import sparse

NAMES = ("empty", "star", "path", "grid", "power law")


def matrix(name, n):
    random, ids = np.random.default_rng(len(name)), np.arange(n)
    if name == "empty":
        src = dst = ids[:0]
    elif name == "star":
        src, dst = np.full(n - 1, n // 3), np.delete(ids, n // 3)
    elif name == "path":
        src, dst = ids[:-1], ids[1:]
    elif name == "grid":
        side = int(n**0.5)
        cells = ids[: side * side].reshape(side, side)
        src = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
        dst = np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    else:
        src, dst = (n * random.random((2, 4 * n)) ** [[5], [1]]).astype(int)
    half = sparse.csr_array((random.integers(1, 50, len(src)).astype(float), (src, dst)), (n, n))
    return half.maximum(half.T).tocsr()
