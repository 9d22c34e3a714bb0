"""River terraces: patches of level ground that stand above the river to which they drain."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

import offloom as ol
from examples.terrain import flow
from examples.terrain.flooding import fill
from examples.terrain.grid import Terrain


def terraces(
    terrain: Terrain, river_area: float, slope: float, rise: tuple[float, float], cells: int
) -> np.ndarray:
    """Patches of at least `cells`, under `slope` degrees, whose heights are within `rise`."""
    z = terrain.heights
    ways = flow.directions(replace(terrain, heights=fill(z)))
    rivers = flow.accumulate(terrain, ways) >= river_area
    above = height_above_river(z.ravel(), ways.ravel(), rivers.ravel(), flow.offsets(ways))
    level = is_level(z, terrain.dx, terrain.dy, float(np.tan(np.radians(slope))))
    treads = level & ((rise[0] <= above) & (above <= rise[1])).reshape(z.shape)
    patches, _ = ndimage.label(treads)
    return treads & (np.bincount(patches.ravel()) >= cells)[patches]


@ol.jit
def height_above_river(
    z: np.ndarray, ways: np.ndarray, rivers: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Over the first river cell downstream, or NaN. Each round doubles how far a cell sees."""
    ahead, further = np.empty(len(z), np.int32), np.empty(len(z), np.int32)
    for cell in range(len(z)):
        ahead[cell] = cell if rivers[cell] or ways[cell] == flow.END else cell + steps[ways[cell]]
    moved = 1
    while moved:
        moved = 0
        for cell in range(len(z)):
            further[cell] = ahead[ahead[cell]]
            moved += int(further[cell] != ahead[cell])
        ahead, further = further, ahead
    return np.where(rivers[ahead], z - z[ahead], np.nan)


@ol.jit
def is_level(z: np.ndarray, dx: np.ndarray, dy: np.ndarray, gradient: float) -> np.ndarray:
    east = (z[1:-1, 2:] - z[1:-1, :-2]) / (2 * dx[1:-1, None])
    south = (z[2:, 1:-1] - z[:-2, 1:-1]) / (2 * dy[1:-1, None])
    level = np.zeros(z.shape, np.bool_)
    level[1:-1, 1:-1] = east * east + south * south <= gradient * gradient
    return level
