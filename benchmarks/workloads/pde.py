"""Explicit finite differences."""

from benchmarks.workload import Workload


def heat_3d(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1, 1:-1] = 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
        )


def heat_inputs(rng, n, steps):
    return rng.random((n, n, n)), steps


def wave_2d(u, previous, courant2, steps):
    ny, nx = u.shape
    for _ in range(steps):
        for i in range(1, ny - 1):  # prange
            for j in range(1, nx - 1):
                laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]
                previous[i, j] = 2.0 * u[i, j] - previous[i, j] + courant2[i, j] * laplacian
        u, previous = previous, u
    return u


def wave_2d_numpy(u, previous, courant2, steps):
    for _ in range(steps):
        centre = u[1:-1, 1:-1]
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * centre
        previous[1:-1, 1:-1] = (
            2.0 * centre - previous[1:-1, 1:-1] + courant2[1:-1, 1:-1] * laplacian
        )
        u, previous = previous, u
    return u


def wave_inputs(rng, n, steps):
    u = rng.standard_normal((n, n))
    return u, u.copy(), rng.uniform(0.1, 0.4, (n, n)), steps


WORKLOADS = [
    Workload(heat_3d, heat_inputs, tiny=(7, 2), small=(24, 8), large=(128, 8)),
    Workload(
        wave_2d,
        wave_inputs,
        tiny=(11, 3),
        small=(100, 15),
        large=(1000, 50),
        vectorised=wave_2d_numpy,
    ),
]
