"""A mesh of right triangles that passes within a given height of every cell's centre.

Squares are cut along a diagonal, and triangles are halved through their hypotenuse. The two
triangles on a hypotenuse, a diamond, are halved together, so the mesh has no cracks. The point
in the middle of the hypotenuse stands for the diamond.
"""

import numpy as np

import offloom as ol

LARGEST = 256
"""The side of the first squares, in cells."""


def triangulate(z: np.ndarray, error: float) -> np.ndarray:
    """Three indices into the flattened grid for each triangle. None touches a missing cell."""
    rows, columns = z.shape
    if min(rows, columns) < 2:
        return np.empty((0, 3), np.int32)
    side = min(LARGEST, 1 << (min(rows, columns) - 2).bit_length())
    margins = (0, (1 - rows) % side), (0, (1 - columns) % side)
    padded = np.pad(z, margins, constant_values=np.nan)
    width, known = padded.shape[1], ~np.isnan(padded.ravel())
    halved = diamonds_to_halve(padded, side, float(error)).ravel()

    corners, kept = first_triangles(padded.shape, side), []
    for _ in range(2 * (side.bit_length() - 1)):
        middle = corners[:, 1] + (corners[:, 2] - corners[:, 1]) // 2
        chosen = halved[middle]
        kept.append(corners[~chosen])
        middle, (apex, left, right) = middle[chosen], corners[chosen].T
        corners = np.stack([middle, apex, left, middle, right, apex], axis=1).reshape(-1, 3)
    triangles = np.concatenate([*kept, corners[known[corners].all(axis=1)]])
    triangles -= triangles // width * (width - columns)
    return triangles


def first_triangles(shape: tuple[int, int], side: int) -> np.ndarray:
    """Each from its right angle, anticlockwise on the map. The diagonals alternate."""
    i, j = np.indices(((shape[0] - 1) // side, (shape[1] - 1) // side))
    nw = (i * shape[1] + j) * side
    ne, sw, se = nw + side, nw + side * shape[1], nw + side * shape[1] + side
    corners = np.where((i + j) % 2, [nw, sw, ne, se, ne, sw], [ne, nw, se, sw, se, nw])
    return np.moveaxis(corners, 0, -1).reshape(-1, 3).astype(np.int32)


def fits(z: np.ndarray, i: int, j: int, a: int, b: int, error: float) -> bool:
    """Whether the diamond with the hypotenuse (i, j) ± (a, b) is close to all cells under it."""
    reach, norm = max(abs(a), abs(b)), a * a + b * b
    middle, tilt = (z[i + a, j + b] + z[i - a, j - b]) / 2, (z[i + a, j + b] - z[i - a, j - b]) / 2
    for p in range(max(-reach, -i), min(reach + 1, z.shape[0] - i)):
        for q in range(max(-reach, -j), min(reach + 1, z.shape[1] - j)):
            along, across = p * a + q * b, q * a - p * b
            if abs(along) + abs(across) <= norm:
                sign = int(across > 0) - int(across < 0)
                rise = z[i - sign * b, j + sign * a] - middle
                height = middle + (along * tilt + abs(across) * rise) / norm
                corner = abs(along) == norm or abs(across) == norm
                if not (corner or abs(height - z[i + p, j + q]) <= error) or np.isnan(height):
                    return False
    return True


@ol.jit
def diamonds_to_halve(z: np.ndarray, side: int, error: float) -> np.ndarray:
    """Those that do not fit, and those of which a half must be halved. Small ones come first."""
    rows, columns = z.shape
    halved, half = np.zeros(z.shape, np.bool_), 1
    while half < side:
        # Hypotenuses along the rows, along the columns, and diagonal.
        for kind in range(1, 4):
            top, left = half * (kind >> 1), half * (kind & 1)
            down, across = (
                (rows - 1 - top) // (2 * half) + 1,
                (columns - 1 - left) // (2 * half) + 1,
            )
            for diamond in ol.prange(down * across):
                m, n = diamond // across, diamond % across
                i, j = top + 2 * half * m, left + 2 * half * n
                a, b = top, -left if kind == 3 and (m + n) % 2 else left
                forced = False
                if kind == 3 or half > 1:
                    p, q = (a - b) // 2, (a + b) // 2
                    for _ in range(4):
                        if 0 <= i + p < rows and 0 <= j + q < columns and halved[i + p, j + q]:
                            forced = True
                        p, q = -q, p
                halved[i, j] = forced or not fits(z, i, j, a, b, error)
        half *= 2
    return halved
