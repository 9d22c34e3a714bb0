"""O'Callaghan and Mark's flow: each cell drains to one of eight neighbours, and areas add up."""

import numpy as np

import offloom as ol
from examples.terrain.grid import DOWN, INNER, RIGHT, Terrain, classify

END = 8
"""The direction of a cell that passes nothing on: an outlet, a pit, or one without data."""
UNREACHED = 2**31 - 1


def directions(terrain: Terrain) -> np.ndarray:
    """The number of the steepest neighbour; on a flat, of one that is nearer to its exit."""
    dx, dy = terrain.dx, terrain.dy
    lengths = np.hypot(np.outer(dx, RIGHT), np.outer(dy, DOWN))
    ways, distances = steepest(terrain.heights, classify(terrain.heights), 1 / lengths)
    cross_flats(terrain.heights.ravel(), ways.ravel(), distances.ravel(), offsets(ways))
    return ways


def offsets(grid: np.ndarray) -> np.ndarray:
    """From a cell to each neighbour, in the flattened grid."""
    return DOWN * grid.shape[1] + RIGHT


@ol.jit
def steepest(z: np.ndarray, kinds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The directions, and distances that are `UNREACHED` for inner cells without one, else 0."""
    rows, columns = z.shape
    ways, distances = np.empty(z.shape, np.uint8), np.empty(z.shape, np.int32)
    for i in range(rows):
        for j in range(columns):
            way, best = END, 0.0
            for k in range(8):
                a, b = i + DOWN[k], j + RIGHT[k]
                if 0 <= a < rows and 0 <= b < columns:
                    slope = (z[i, j] - z[a, b]) * weights[i, k]
                    if slope > best or (way == END and z[a, b] < z[i, j]):  # It may underflow.
                        way, best = k, slope
            ways[i, j] = way
            distances[i, j] = UNREACHED if way == END and kinds[i, j] == INNER else 0
    return ways, distances


@ol.jit
def cross_flats(z: np.ndarray, ways: np.ndarray, distances: np.ndarray, steps: np.ndarray) -> None:
    """Search all flats at once, breadth first from their exits.

    Two neighbours that both lack a lower neighbour are equally high, so only the first step looks
    at heights. Directions are chosen from the distances, which no order of the search changes.
    """
    queue, tail = np.empty(len(z), np.int32), np.zeros(1, np.int32)
    for cell in ol.prange(len(z)):
        if distances[cell] != 0:
            for k in range(8):
                if distances[cell + steps[k]] == 0 and z[cell + steps[k]] == z[cell]:
                    ways[cell] = k
                    queue[ol.atomic.add(tail, 0, 1)] = cell
                    break
    exits = int(tail[0])
    for at in ol.prange(exits):
        distances[queue[at]] = 1
    start, stop, distance = 0, exits, 1
    while start < stop:
        distance += 1
        for at in ol.prange(start, stop):
            for k in range(8):
                other = queue[at] + steps[k]
                if distances[other] == UNREACHED and (
                    ol.atomic.compare_exchange(distances, other, UNREACHED, distance) == UNREACHED
                ):
                    queue[ol.atomic.add(tail, 0, 1)] = other
        start, stop = stop, int(tail[0])
    for cell in range(len(z)):
        if 1 < distances[cell] < UNREACHED:
            for k in range(8):
                if distances[cell + steps[k]] == distances[cell] - 1:
                    ways[cell] = k
                    break


def accumulate(terrain: Terrain, ways: np.ndarray) -> np.ndarray:
    """The area that drains through each cell, its own included."""
    areas = terrain.dx * terrain.dy
    # Areas are added as integers, so that the order of the threads changes no bit.
    unit = areas.max() / 2 ** (58 - ways.size.bit_length())
    shares = np.rint(areas / unit).astype(np.int64)
    return pass_downstream(terrain.heights, ways, offsets(ways), shares, unit)


@ol.jit
def pass_downstream(
    z: np.ndarray, ways: np.ndarray, steps: np.ndarray, shares: np.ndarray, unit: float
) -> np.ndarray:
    """A walker starts at each spring. At a confluence, only the last to arrive goes on.

    A tally is 16 times the area so far plus the number of tributaries yet to come, so one
    atomic update both delivers an area and tells whether it was the last.
    """
    rows, columns = ways.shape
    tallies, inflows = np.empty((rows, columns), np.int64), np.empty((rows, columns), np.uint8)
    for i in range(rows):
        for j in range(columns):
            count = 0
            for k in range(8):
                a, b = i + DOWN[k], j + RIGHT[k]
                if 0 <= a < rows and 0 <= b < columns:
                    count += ways[a, b] == k ^ 1
            tallies[i, j], inflows[i, j] = 16 * shares[i] + count, count
    tally, way, inflow = tallies.ravel(), ways.ravel(), inflows.ravel()
    for spring in ol.prange(rows * columns):
        if inflow[spring] == 0:
            cell, carried = np.int64(spring), tally[spring]
            while carried & 15 == 0 and way[cell] != END:
                cell += steps[way[cell]]
                if inflow[cell] == 1:  # No other walker comes here.
                    tally[cell] = carried = tally[cell] + carried - 1
                else:
                    carried += ol.atomic.add(tally, cell, carried - 1) - 1
    return np.where(np.isnan(z), np.nan, (tallies >> 4) * unit)
