"""Graphs and their algorithms, written with `offloom.jit` alone."""

from offloom.graph.components import connected_components
from offloom.graph.dynamic import DynamicGraph
from offloom.graph.files import read
from offloom.graph.paths import bfs, sssp
from offloom.graph.ranks import pagerank
from offloom.graph.static import Graph
from offloom.graph.triangles import triangle_count

__all__ = [
    "DynamicGraph",
    "Graph",
    "bfs",
    "connected_components",
    "pagerank",
    "read",
    "sssp",
    "triangle_count",
]
