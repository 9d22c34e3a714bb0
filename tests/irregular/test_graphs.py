"""The graph algorithms give what SciPy and dense linear algebra do."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import offloom as ol
from offloom import graph
from offloom.graph import DynamicGraph, Graph
from tests.irregular import shapes


def size_for(device):
    return {"cpu": 60_000, "opencl": 3000}.get(device, 50)


def ranks_of(m, damping=0.85, rounds=8):
    pattern, n = m.astype(bool).astype(float), m.shape[0]
    degrees, ranks = pattern.sum(axis=1), np.full(n, 1 / n)
    for _ in range(rounds):
        received = pattern.T @ (ranks / np.maximum(degrees, 1)) + ranks[degrees == 0].sum() / n
        ranks = (1 - damping) / n + damping * received
    return ranks


def triangles_of(m):
    lower = sparse.tril(m + m.T, -1).astype(bool).astype(int).tocsr()
    return (lower @ lower).multiply(lower).sum()


def assert_like_scipy(g, m, device):
    depths = csgraph.dijkstra(m, indices=1, unweighted=True)
    assert graph.bfs(g, 1, device=device).tolist() == np.nan_to_num(depths, posinf=-1).tolist()
    assert graph.sssp(g, 1, device=device).tolist() == csgraph.dijkstra(m, indices=1).tolist()
    ranks = graph.pagerank(g, tol=0, max_iter=8, device=device)
    np.testing.assert_allclose(ranks, ranks_of(m), rtol=1e-10)
    labels = graph.connected_components(g, device=device)
    assert labels.tolist() == csgraph.connected_components(m)[1].tolist()
    assert graph.triangle_count(g, device=device) == triangles_of(m)


@pytest.mark.usually_on("cpu", "opencl")
def test_on_every_shape(device):
    for name in shapes.NAMES:
        m = shapes.matrix(name, size_for(device) // (8 if name == "star" else 1))
        assert_like_scipy(Graph.from_scipy(m), m, device)
    m.data[np.random.default_rng(0).random(m.nnz) < 0.6] = 0
    m.eliminate_zeros()
    assert_like_scipy(Graph.from_scipy(m), m, device)


@pytest.mark.parametrize("weights", [[0.0, 0.1, 3.0], [1e-300, 1, 1e300], [0, np.inf], [2, 2**40]])
def test_weights_of_any_size(weights):
    m = shapes.matrix("power law", 2000)
    m.data = np.random.default_rng(0).choice(weights, m.nnz).astype(float)
    assert graph.sssp(Graph.from_scipy(m), 0).tolist() == csgraph.dijkstra(m, indices=0).tolist()


def test_a_long_thin_traversal_needs_few_launches(accelerator):
    g = Graph.from_scipy(shapes.matrix("path", 150))
    for search in (graph.bfs, graph.sssp):
        search(g, 0, device=accelerator)
        with ol.profile() as p:
            search(g, 0, device=accelerator)
        assert p.to_dict()["totals"]["launches"] < 20


def test_of_duplicate_edges_the_lightest_stays():
    g = Graph.from_edges([2, 0, 0, 1, 1], [0, 1, 1, 0, 1], [7, 5, 3.5, 2, 4], n=4)
    assert g.to_scipy().toarray()[:3, :2].tolist() == [[0, 3.5], [2, 4], [7, 0]]
    g = Graph.from_edges([2, 0, 0, 1, 1], [0, 1, 1, 0, 1], [7, 5, 3.5, 2, 4], directed=False)
    assert g.to_scipy().toarray().tolist() == [[0, 2, 7], [2, 4, 0], [7, 0, 0]]
    assert (g.n, g.edge_count) == (3, 5)


def test_a_matrix_is_copied_and_read_as_scipy_reads_it():
    m = sparse.csr_matrix(([1.0, 2.0, 0.0], [2, 2, 1], [0, 3, 3, 3]), (3, 3))
    g = pickle.loads(pickle.dumps(Graph.from_scipy(m)))
    assert m.nnz == 3
    m.data[:] = 9
    assert graph.sssp(g, 0).tolist() == [0, 0, 3]


def test_a_graph_without_vertices():
    g = Graph.from_edges([], [])
    assert (len(graph.pagerank(g)), len(graph.connected_components(g))) == (0, 0)
    assert graph.triangle_count(g) == 0


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: Graph.from_edges([0, -1], [1, 1]), ValueError, r"src\[1\] is -1"),
        (lambda: Graph.from_edges([0], [3], n=3), ValueError, r"dst\[0\] is 3, .* out of range"),
        (lambda: Graph.from_edges([0], [2**40]), ValueError, "out of range"),
        (lambda: Graph.from_edges([0.5], [1]), ValueError, "not a whole number"),
        (lambda: Graph.from_edges([0], [1, 2]), ValueError, "one length"),
        (lambda: Graph.from_edges([0], [1], [1, 2]), ValueError, "weights of shape"),
        (lambda: Graph.from_edges(["a"], ["b"]), TypeError, "integers"),
        (lambda: Graph.from_scipy(sparse.eye_array(2, 3)), ValueError, "square"),
        (lambda: graph.bfs(sparse.eye_array(2), 0), TypeError, "Graph.from_scipy"),
        (lambda: graph.bfs(Graph.from_edges([0], [1]), 2), ValueError, "source 2"),
        (lambda: graph.sssp(Graph.from_edges([1], [0], [-1]), 0), ValueError, "from 1 to 0"),
        (lambda: graph.sssp(Graph.from_edges([0, 0], [1, 1], [1, np.nan]), 0), ValueError, "nan"),
        (lambda: graph.pagerank(Graph.from_edges([0], [1]), 2), ValueError, "damping"),
        (lambda: DynamicGraph(3).insert_edges([0], [3]), ValueError, "out of range"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_a_copy_of_a_dynamic_graph_is_its_own():
    (g := DynamicGraph(2)).insert_edges(0, 1)
    copy.copy(g).delete_edges(0, 1)
    assert graph.bfs(g, 0)[1] == 1


@pytest.mark.usually_on("cpu", "opencl")
def test_a_dynamic_graph_is_the_set_of_its_edges(device):
    n, random = size_for(device) // 5, np.random.default_rng(3)
    g, edges = DynamicGraph(n, device=device), set()
    for turn in range(12):
        src, dst = (n * random.random((2, random.integers(0, 4 * n))) ** 3).astype(int)
        pairs = set(zip(src.tolist(), dst.tolist(), strict=True))
        if turn % 3 == 2:
            g.delete_edges(src, dst)
            edges -= pairs
        else:
            g.insert_edges(src, dst)
            edges |= pairs
        m = g.to_scipy()
        assert list(zip(*m.nonzero(), strict=True)) == sorted(edges)
        assert g.edge_count == len(edges)
        if turn in (4, 11):
            assert_like_scipy(g, m, device)
