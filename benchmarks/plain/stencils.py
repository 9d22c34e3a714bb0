"""Programs that pass over grids many times: Jacobi, a wave, and a pipeline of image filters.

Constants beside float32 data are float32, because Numba would widen the data to match Python's.
"""

import numpy as np

from benchmarks.plain.phrasing import program
from benchmarks.workloads.images import convolve, convolve_numpy


def jacobi_loops(u, new, steps):
    ny, nx = u.shape
    for _ in range(steps):
        for i in range(1, ny - 1):  # prange
            for j in range(1, nx - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, new = new, u


def jacobi_slices(u, new, steps):
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u


def sweep(u, new):
    for i in range(1, u.shape[0] - 1):  # prange
        for j in range(1, u.shape[1] - 1):
            new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def jacobi_copy_back(u, new, steps):
    for _ in range(steps):
        sweep(u, new)
        u[:, :] = new


def jacobi_copy_back_numpy(u, new, steps):
    jacobi_slices(u, new, steps)
    u[:] = new[:] = new if steps % 2 else u


def jacobi_new_array(u, steps):
    for _ in range(steps):
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u = new
    return u


def one_grid(rng, n, steps):
    return rng.random((n, n)), steps


def two_grids(rng, n, steps):
    u = rng.random((n, n))
    return u, u.copy(), steps


def wave_loops(u, previous, courant2, c, steps):
    nz, ny, nx = u.shape
    for _ in range(steps):
        for i in range(4, nz - 4):  # prange
            for j in range(4, ny - 4):
                for k in range(4, nx - 4):
                    laplacian = c[0] * u[i, j, k]
                    for r in range(1, 5):
                        laplacian += c[r] * (
                            u[i - r, j, k]
                            + u[i + r, j, k]
                            + u[i, j - r, k]
                            + u[i, j + r, k]
                            + u[i, j, k - r]
                            + u[i, j, k + r]
                        )
                    previous[i, j, k] = (
                        np.float32(2) * u[i, j, k]
                        - previous[i, j, k]
                        + courant2[i, j, k] * laplacian
                    )
        u, previous = previous, u


def laplacian_of(u, c):
    nz, ny, nx = u.shape
    total = c[0] * u[4:-4, 4:-4, 4:-4]
    for r in range(1, 5):
        total += c[r] * (
            u[4 - r : nz - 4 - r, 4:-4, 4:-4]
            + u[4 + r : nz - 4 + r, 4:-4, 4:-4]
            + u[4:-4, 4 - r : ny - 4 - r, 4:-4]
            + u[4:-4, 4 + r : ny - 4 + r, 4:-4]
            + u[4:-4, 4:-4, 4 - r : nx - 4 - r]
            + u[4:-4, 4:-4, 4 + r : nx - 4 + r]
        )
    return total


def wave_slices(u, previous, courant2, c, steps):
    for _ in range(steps):
        previous[4:-4, 4:-4, 4:-4] = (
            np.float32(2) * u[4:-4, 4:-4, 4:-4]
            - previous[4:-4, 4:-4, 4:-4]
            + courant2[4:-4, 4:-4, 4:-4] * laplacian_of(u, c)
        )
        u, previous = previous, u


def wave_fields(rng, n, steps):
    u = rng.standard_normal((n, n, n), np.float32)
    courant2 = 0.05 + 0.1 * rng.random((n, n, n), np.float32)
    eighth_order = np.array([3 * -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560], np.float32)
    return u, u.copy(), courant2, eighth_order, steps


def edges_loops(image, weights, level):
    height, width = image.shape[0] - 4, image.shape[1] - 4
    b = np.zeros((height, width), np.float32)
    for i in range(height):  # prange
        for j in range(width):
            for p in range(5):
                for q in range(5):
                    b[i, j] += weights[p, q] * image[i + p, j + q]
    two = np.float32(2)
    edges = np.empty((height - 2, width - 2), np.bool_)
    for i in range(1, height - 1):  # prange
        for j in range(1, width - 1):
            left = b[i - 1, j - 1] + two * b[i, j - 1] + b[i + 1, j - 1]
            right = b[i - 1, j + 1] + two * b[i, j + 1] + b[i + 1, j + 1]
            above = b[i - 1, j - 1] + two * b[i - 1, j] + b[i - 1, j + 1]
            below = b[i + 1, j - 1] + two * b[i + 1, j] + b[i + 1, j + 1]
            edges[i - 1, j - 1] = abs(right - left) + abs(below - above) > level
    return edges


def sobel(image):
    columns = image[:-2, :] + np.float32(2) * image[1:-1, :] + image[2:, :]
    rows = image[:, :-2] + np.float32(2) * image[:, 1:-1] + image[:, 2:]
    return np.abs(columns[:, 2:] - columns[:, :-2]) + np.abs(rows[2:, :] - rows[:-2, :])


def threshold(image, level):
    return image > level


def edges_helpers(image, weights, level):
    return threshold(sobel(convolve(image, weights)), level)


def edges_slices(image, weights, level):
    return sobel(convolve_numpy(image, weights)) > level


def photograph(rng, n):
    # Whole grey levels and binomial weights make every sum exact, so that no order of adding
    # moves a pixel across the threshold.
    binomial = np.array([1, 4, 6, 4, 1], np.float32) / 16
    image = rng.integers(0, 256, (n, n), np.uint8).astype(np.float32)
    return image, np.outer(binomial, binomial), np.float32(120)


# The steps are even, so that JAX's swapped arrays end under their own names.
jacobi = program(
    "jacobi", two_grids, tiny=(11, 4), small=(100, 20), large=(2000, 200), odd=(1987, 198)
)
wave = program(
    "wave",
    wave_fields,
    tiny=(11, 2),
    small=(32, 4),
    large=(256, 20),
    odd=(251, 18),
    tolerance=2e-5,
)
edges = program("edges", photograph, tiny=(13,), small=(128,), large=(4096,), odd=(4051,))

WORKLOADS = [
    jacobi(jacobi_loops, vectorised=jacobi_slices),
    jacobi(jacobi_slices, jax=True, writes=(0, 1)),
    jacobi(jacobi_copy_back, vectorised=jacobi_copy_back_numpy),
    jacobi(jacobi_new_array, inputs=one_grid, jax=True),
    wave(wave_loops, vectorised=wave_slices),
    wave(wave_slices, jax=True, writes=(0, 1)),
    edges(edges_loops, vectorised=edges_slices),
    edges(edges_helpers, vectorised=edges_slices),
    edges(edges_slices, jax=True),
]
