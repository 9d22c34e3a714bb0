"""Valleys as the edges of a triangulation at which it folds, and to which both faces drain."""

import numpy as np

import offloom as ol
from examples.terrain.grid import Terrain


def valleys(terrain: Terrain, triangles: np.ndarray, angle: float) -> np.ndarray:
    """The cells under the edges whose faces are at least `angle` degrees from being one plane."""
    limit = float(np.cos(np.radians(angle)))
    return mark_folds(terrain.heights, terrain.dx, terrain.dy, triangles, limit) > 0


def bank(edge: tuple, corner: tuple) -> tuple[float, float, float]:
    """The direction from an edge into a face, at a right angle to the edge."""
    share = dot(corner, edge) / dot(edge, edge)
    return corner[0] - share * edge[0], corner[1] - share * edge[1], corner[2] - share * edge[2]


def dot(u: tuple, v: tuple) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def drains_to(edge: tuple, corner: tuple) -> bool:
    """Whether the face rises from the edge, going at a right angle to it on the map."""
    along = edge[0] * corner[0] + edge[1] * corner[1]
    return corner[2] * (edge[0] * edge[0] + edge[1] * edge[1]) > along * edge[2]


@ol.jit
def mark_folds(
    z: np.ndarray, dx: np.ndarray, dy: np.ndarray, triangles: np.ndarray, limit: float
) -> np.ndarray:
    """The two faces of an edge meet at its midpoint, in a table with twice the resolution.

    The first leaves its third corner there, and the second measures the fold.
    """
    rows, columns = z.shape
    waiting, marks = np.full(4 * rows * columns, -1, np.int32), np.zeros(z.size, np.int32)

    def seen_from(i: int, j: int, cell: int) -> tuple[float, float, float]:
        a, b = cell // columns, cell % columns
        return (b - j) * dx[i], (a - i) * dy[i], z[a, b] - z[i, j]

    for number in ol.prange(3 * len(triangles)):
        t, k = number // 3, number % 3
        first, second, own = triangles[t, k - 2], triangles[t, k - 1], triangles[t, k]
        start, stop = int(min(first, second)), int(max(first, second))
        i, j = start // columns, start % columns
        down, right = stop // columns - i, stop % columns - j
        other = ol.atomic.exchange(waiting, (2 * i + down) * 2 * columns + 2 * j + right, own)
        if other >= 0:
            edge = seen_from(i, j, stop)
            near, far = seen_from(i, j, int(own)), seen_from(i, j, int(other))
            u, v = bank(edge, near), bank(edge, far)
            sharp = -dot(u, v) <= limit * np.sqrt(dot(u, u) * dot(v, v))
            if sharp and drains_to(edge, near) and drains_to(edge, far):
                length = max(down, abs(right))  # Edges follow rows, columns or diagonals.
                for step in range(length + 1):
                    ol.atomic.max(marks, start + step * (stop - start) // length, 1)
    return marks.reshape(rows, columns)
