"""An elevation model, and the neighbourhood of a cell."""

from dataclasses import dataclass

import numpy as np

import offloom as ol

# The eight neighbours, sides before corners. Number `k ^ 1` lies opposite number `k`.
DOWN = np.array([0, 0, 1, -1, 1, -1, 1, -1])
RIGHT = np.array([1, -1, 0, 0, 1, -1, -1, 1])

INNER, BORDER, MISSING = 0, 1, 2


@dataclass(frozen=True)
class Terrain:
    heights: np.ndarray
    """In float64, with NaN where there are no data."""
    dx: np.ndarray
    """The width of the cells in each row, which varies if they are measured in degrees."""
    dy: np.ndarray
    """Their length, likewise."""

    @classmethod
    def of(
        cls, heights: np.ndarray, dx: float | np.ndarray = 1.0, dy: float | np.ndarray = 1.0
    ) -> "Terrain":
        rows = len(heights)
        heights = np.ascontiguousarray(heights, np.float64)
        return cls(heights, np.full(rows, dx, np.float64), np.full(rows, dy, np.float64))

    @property
    def area(self) -> float:
        return float((~np.isnan(self.heights)).sum(axis=1) @ (self.dx * self.dy))


@ol.jit
def classify(z: np.ndarray) -> np.ndarray:
    """Water can leave from a `BORDER` cell: one at the grid's edge, or beside a `MISSING` one."""
    rows, columns = z.shape
    kinds = np.empty((rows, columns), np.uint8)
    for i in range(rows):
        for j in range(columns):
            kinds[i, j] = MISSING if np.isnan(z[i, j]) else BORDER
    for i in range(1, rows - 1):
        for j in range(1, columns - 1):
            gaps = 0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    gaps += np.isnan(z[i + a, j + b])
            if gaps == 0:
                kinds[i, j] = INNER
    return kinds
