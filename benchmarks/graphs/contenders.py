"""For each package, its fastest way to each result on a graph that it has loaded beforehand.

Each gives the call to time, and what turns that call's result into the array to compare.
"""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from offloom import graph

ROUNDS, DAMPING = 20, 0.85


def _reached(distances) -> np.ndarray:
    distances = np.asarray(distances, float)
    return np.where((distances < 0) | (distances > 1e300), np.inf, distances)


def _count(labels) -> int:
    return len(np.unique(labels))


def offloom(m, source: int) -> dict:
    g = graph.Graph.from_scipy(m)
    return {
        "bfs": (lambda: graph.bfs(g, source), _reached),
        "sssp": (lambda: graph.sssp(g, source), _reached),
        "pagerank": (lambda: graph.pagerank(g, DAMPING, 0, ROUNDS), np.asarray),
        "components": (lambda: graph.connected_components(g), _count),
        "triangles": (lambda: graph.triangle_count(g), int),
    }


def _ranks(degrees: np.ndarray, product) -> np.ndarray:
    ranks, is_dangling = np.full(len(degrees), 1 / len(degrees)), degrees == 0
    shares = 1 / np.maximum(degrees, 1)
    for _ in range(ROUNDS):
        base = (1 - DAMPING + DAMPING * ranks[is_dangling].sum()) / len(ranks)
        ranks = base + DAMPING * product(ranks * shares)
    return ranks


def scipy(m, source: int) -> dict:
    """Its search gives only the order and the parents, so that is all that is timed."""
    pattern, degrees = m.astype(bool).astype(float), np.diff(m.indptr)

    def triangles():
        lower = sparse.tril(pattern, format="csr")
        return (lower @ lower).multiply(lower).sum()

    calls = {
        "bfs": (lambda: csgraph.breadth_first_order(m, source), None),
        "sssp": (lambda: csgraph.dijkstra(m, indices=source), _reached),
        "pagerank": (lambda: _ranks(degrees, pattern.dot), np.asarray),
        "components": (lambda: csgraph.connected_components(m, connection="strong")[1], _count),
    }
    fits = (degrees.astype(float) ** 2).sum() < 1e9
    return calls | ({"triangles": (triangles, int)} if fits else {})


def networkit(m, source: int) -> dict:
    """Its PageRank lets isolated vertices' rank leak, which scaling nearly makes up for."""
    import networkit as nk

    half = sparse.triu(m, format="coo")
    edges = half.data, (half.row.astype(np.uint64), half.col.astype(np.uint64))
    weighted = nk.GraphFromCoo(edges, m.shape[0], weighted=True)
    g = nk.graphtools.toUnweighted(weighted)
    g.indexEdges()

    def ranks():
        algorithm = nk.centrality.PageRank(g, DAMPING, 0)
        algorithm.maxIterations = ROUNDS
        return algorithm.run()

    def distances(algorithm):
        return _reached(algorithm.getDistances())

    return {
        "bfs": (lambda: nk.distance.BFS(g, source, False).run(), distances),
        "sssp": (lambda: nk.distance.Dijkstra(weighted, source, False).run(), distances),
        "pagerank": (
            ranks,
            lambda algorithm: np.divide(algorithm.scores(), sum(algorithm.scores())),
        ),
        "components": (
            lambda: nk.components.ParallelConnectedComponents(g).run(),
            lambda algorithm: algorithm.numberOfComponents(),
        ),
        "triangles": (
            lambda: nk.sparsification.TriangleEdgeScore(g).run(),
            lambda algorithm: int(sum(algorithm.scores())) // 3,
        ),
    }


def graphblas(m, source: int) -> dict:
    """It brings no algorithms of its own, so three are written here as matrix products."""
    import graphblas as gb

    n, degrees = m.shape[0], np.diff(m.indptr)
    half = m.tocoo()
    a = gb.Matrix.from_coo(half.row, half.col, True, nrows=n, ncols=n)
    order = np.argsort(degrees)

    def search():
        depths, frontier, level = gb.Vector(np.int32, n), gb.Vector(bool, n), 0
        frontier[source] = True
        while frontier.nvals:
            depths(frontier.S) << level
            is_wide = frontier.nvals > n // 50
            product = a @ frontier if is_wide else frontier @ a
            frontier(~depths.S, replace=True) << gb.semiring.any_pair[bool](product)
            level += 1
        return depths

    def product(x):
        return gb.semiring.plus_second[float](a @ gb.Vector.from_dense(x)).new().to_dense(0.0)

    def triangles():
        is_skewed = degrees.max() > 10 * degrees.mean()
        lower = (a[order, order].new() if is_skewed else a).select("triu").new()
        paths = gb.semiring.plus_pair[int](lower @ lower).new(mask=lower.S)
        return paths.reduce_scalar().get(0)

    return {
        "bfs": (search, lambda depths: _reached(depths.to_dense(-1))),
        "pagerank": (lambda: _ranks(degrees, product), np.asarray),
        "triangles": (triangles, int),
    }


PACKAGES = {own.__name__: own for own in (offloom, scipy, networkit, graphblas)}


def gap_seconds(folder: Path, m, source: int) -> dict[str, float]:
    """The fastest trial of each of GAP's programs, with the best of several deltas for SSSP."""
    with tempfile.TemporaryDirectory() as scratch:
        plain, weighted = (os.path.join(scratch, name) for name in ("g.sg", "g.wsg"))
        for path, entries in ((plain, m.indices), (weighted, np.c_[m.indices, m.data])):
            sizes = np.r_[m.nnz, m.shape[0], m.indptr].astype(np.int64)
            Path(path).write_bytes(b"\0" + sizes.tobytes() + entries.astype(np.int32).tobytes())

        def fastest(program: str, path: str, trials: int, *options) -> float:
            command = [folder / program, "-f", path, "-n", *map(str, (trials, *options))]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            return min(map(float, re.findall(r"Trial Time:\s*(\S+)", report)))

        deltas = (1, 2, 8, 32, 128, 512)
        return {
            "bfs": fastest("bfs", plain, 32, "-r", source),
            "sssp": min(fastest("sssp", weighted, 4, "-r", source, "-d", d) for d in deltas),
            "pagerank": fastest("pr", plain, 4, "-i", ROUNDS, "-t", 0),
            "components": fastest("cc", plain, 32),
            "triangles": fastest("tc", plain, 1 if m.nnz > 10**7 else 16),
        }


def fastest(call, seconds: float = 1.0) -> tuple[float, object]:
    """The first call may compile, so `seconds` count from its end."""
    call()
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(package: str, m, source: int) -> dict:
    found = {}
    for algorithm, (call, outcome) in PACKAGES[package](m, source).items():
        seconds, result = fastest(call)
        found[algorithm] = seconds, outcome and outcome(result)
    return found
