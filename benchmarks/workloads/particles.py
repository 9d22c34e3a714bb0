"""All-pairs forces, in astronomy and in molecular dynamics."""

import numpy as np

from benchmarks.workload import Workload


def gravity(x, y, z, mass, softening):
    dx = x[None, :] - x[:, None]
    dy = y[None, :] - y[:, None]
    dz = z[None, :] - z[:, None]
    r2 = dx**2 + dy**2 + dz**2 + softening**2
    pull = mass / (r2 * np.sqrt(r2))
    return (pull * dx).sum(axis=1), (pull * dy).sum(axis=1), (pull * dz).sum(axis=1)


def gravity_numba(x, y, z, mass, softening):
    # Numba parallelises neither broadcasting nor a sum along an axis: take a row at a time.
    ax, ay, az = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    for i in range(len(x)):  # prange
        dx, dy, dz = x - x[i], y - y[i], z - z[i]
        r2 = dx**2 + dy**2 + dz**2 + softening**2
        pull = mass / (r2 * np.sqrt(r2))
        ax[i], ay[i], az[i] = (pull * dx).sum(), (pull * dy).sum(), (pull * dz).sum()
    return ax, ay, az


def star_cluster(rng, n):
    x, y, z = rng.standard_normal((3, n))
    return x, y, z, rng.uniform(0.5, 2.0, n), 0.05


def lennard_jones(position, cutoff):
    n = position.shape[0]
    force = np.zeros((n, 3))
    energy = 0.0
    for i in range(n):  # prange
        fx = fy = fz = 0.0
        for j in range(n):
            dx = position[i, 0] - position[j, 0]
            dy = position[i, 1] - position[j, 1]
            dz = position[i, 2] - position[j, 2]
            r2 = dx * dx + dy * dy + dz * dz
            if i != j and r2 < cutoff * cutoff:
                inverse6 = 1.0 / (r2 * r2 * r2)
                push = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2
                fx += push * dx
                fy += push * dy
                fz += push * dz
                energy += 2.0 * inverse6 * (inverse6 - 1.0)
        force[i, 0] = fx
        force[i, 1] = fy
        force[i, 2] = fz
    return force, energy


def lennard_jones_numpy(position, cutoff):
    offsets = [axis[:, None] - axis for axis in position.T]
    r2 = sum(d * d for d in offsets)
    np.fill_diagonal(r2, np.inf)
    i, j = np.nonzero(r2 < cutoff * cutoff)
    r2 = r2[i, j]
    inverse6 = 1.0 / (r2 * r2 * r2)
    push = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2
    force = [np.bincount(i, push * d[i, j], len(position)) for d in offsets]
    return np.stack(force, axis=1), np.sum(2.0 * inverse6 * (inverse6 - 1.0))


def warm_crystal(rng, side):
    sites = 1.1 * np.indices((side, side, side)).reshape(3, -1).T.copy()
    return sites + rng.uniform(-0.1, 0.1, sites.shape), 2.5


WORKLOADS = [
    Workload(
        gravity, star_cluster, tiny=(19,), small=(200,), large=(3500,), for_numba=gravity_numba
    ),
    Workload(
        lennard_jones,
        warm_crystal,
        tiny=(3,),
        small=(7,),
        large=(17,),
        vectorised=lennard_jones_numpy,
        tolerance=1e-11,
    ),
]
