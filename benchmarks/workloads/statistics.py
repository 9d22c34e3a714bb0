"""Densities, moments and histograms."""

import numpy as np

from benchmarks.workload import Workload


def kernel_density(points, samples, bandwidth):
    z = (points[:, None] - samples[None, :]) / bandwidth
    return np.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2.0 * np.pi))


def kernel_density_numba(points, samples, bandwidth):
    # Numba's mean has no axis.
    density = np.empty_like(points)
    for i in range(len(points)):  # prange
        z = (points[i] - samples) / bandwidth
        density[i] = np.exp(-0.5 * z**2).mean() / (bandwidth * np.sqrt(2.0 * np.pi))
    return density


def points_and_samples(rng, points, samples):
    return np.linspace(-3, 3, points), rng.standard_normal(samples), 0.3


def standardise(table):
    centred = table - table.mean(axis=0)
    return centred / np.sqrt((centred**2).mean(axis=0))


def standardise_numba(table):
    # Numba's mean has no axis; it does reduce whole rows across a prange.
    n, m = table.shape
    total = np.zeros(m)
    for i in range(n):  # prange
        total += table[i]
    mean = total / n
    squares = np.zeros(m)
    for i in range(n):  # prange
        squares += (table[i] - mean) ** 2
    deviation = np.sqrt(squares / n)
    out = np.empty_like(table)
    for i in range(n):  # prange
        for j in range(m):
            out[i, j] = (table[i, j] - mean[j]) / deviation[j]
    return out


def measurements(rng, rows, columns):
    return (rng.normal(3.0, 2.0, (rows, columns)),)


def histogram_2d(x, y, weight, bins):
    """Bin weighted events in the unit square."""
    counts = np.zeros((bins, bins))
    for i in range(len(x)):
        if 0.0 <= x[i] < 1.0 and 0.0 <= y[i] < 1.0:
            counts[int(x[i] * bins), int(y[i] * bins)] += weight[i]
    return counts


def histogram_2d_numpy(x, y, weight, bins):
    # Several times faster than np.histogram2d, which searches for each bin.
    inside = (x >= 0.0) & (x < 1.0) & (y >= 0.0) & (y < 1.0)
    cell = (x * bins).astype(np.intp) * bins + (y * bins).astype(np.intp)
    return np.bincount(cell[inside], weight[inside], bins * bins).reshape(bins, bins)


def histogram_2d_numba(x, y, weight, bins):
    # A prange over the events would race, so each thread fills a histogram of its own.
    threads = numba.get_num_threads()  # noqa: F821 (supplied when Numba compiles this)
    counts = np.zeros((threads, bins, bins))
    for t in range(threads):  # prange
        for i in range(t * len(x) // threads, (t + 1) * len(x) // threads):
            if 0.0 <= x[i] < 1.0 and 0.0 <= y[i] < 1.0:
                counts[t, int(x[i] * bins), int(y[i] * bins)] += weight[i]
    return counts.sum(axis=0)


def events(rng, n, bins):
    return rng.normal(0.5, 0.2, n), rng.normal(0.5, 0.2, n), rng.random(n), bins


WORKLOADS = [
    Workload(
        kernel_density,
        points_and_samples,
        tiny=(7, 21),
        small=(100, 500),
        large=(1000, 10_000),
        for_numba=kernel_density_numba,
    ),
    Workload(
        standardise,
        measurements,
        tiny=(21, 5),
        small=(1000, 50),
        large=(50_000, 200),
        for_numba=standardise_numba,
    ),
    Workload(
        histogram_2d,
        events,
        tiny=(200, 4),
        small=(50_000, 32),
        large=(10_000_000, 128),
        vectorised=histogram_2d_numpy,
        for_numba=histogram_2d_numba,
    ),
]
