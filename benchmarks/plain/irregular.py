"""Programs whose work or addresses depend on the data: a histogram, Mandelbrot and SpMV."""

import numpy as np

from benchmarks.plain.phrasing import program
from benchmarks.workloads import fractals
from benchmarks.workloads.linear_algebra import sparse_matvec, sparse_matvec_numpy


def histogram_loop(data):
    counts = np.zeros(256, np.int64)
    for i in range(len(data)):  # A prange would race.
        counts[data[i]] += 1
    return counts


def histogram_bincount(data):
    return np.bincount(data, minlength=256)


def random_bytes(rng, n):
    return (rng.integers(0, 256, n, np.uint8),)


def escape_time(cx, cy, limit):
    x = y = 0.0
    for n in range(limit):
        if x * x + y * y > 4.0:
            return n
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
    return limit


def mandelbrot_helper(xs, ys, limit):
    escape = np.empty((len(ys), len(xs)), np.int32)
    for i in range(len(ys)):  # prange
        for j in range(len(xs)):
            escape[i, j] = escape_time(xs[j], ys[i], limit)
    return escape


def mandelbrot_columns(xs, ys, limit):
    escape = np.zeros((len(ys), len(xs)), np.int32)
    for j in range(len(xs)):  # prange
        for i in range(len(ys)):
            x = y = 0.0
            for _ in range(limit):
                if x * x + y * y > 4.0:
                    break
                x, y = x * x - y * y + xs[j], 2.0 * x * y + ys[i]
                escape[i, j] += 1
    return escape


def spmv_in_place(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):  # prange
        for k in range(starts[row], starts[row + 1]):
            y[row] += values[k] * x[columns[k]]
    return y


def spmv_slices(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):  # prange
        first, last = starts[row], starts[row + 1]
        y[row] = np.sum(values[first:last] * x[columns[first:last]])
    return y


def power_law_matrix(rng, n, entries):
    """The rows' lengths follow a Pareto law, and no row is empty."""
    weights = 1.0 + rng.pareto(1.5, n)
    lengths = 1 + rng.multinomial(entries - n, weights / weights.sum())
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return starts, rng.integers(0, n, entries, np.int32), rng.random(entries), rng.random(n)


histogram = program(
    "histogram", random_bytes, tiny=(300,), small=(100_000,), large=(2**26,), odd=(67_000_003,)
)
mandelbrot = program(
    "mandelbrot",
    fractals.viewport,
    tiny=(11, 20),
    small=(64, 60),
    large=(2048, 200),
    odd=(2027, 199),
    vectorised=fractals.mandelbrot_numpy,
)
spmv = program(
    "spmv",
    power_law_matrix,
    tiny=(15, 90),
    small=(5_000, 80_000),
    large=(1_000_000, 16_000_000),
    odd=(999_983, 15_999_989),
)

WORKLOADS = [
    histogram(histogram_loop, vectorised=histogram_bincount),
    histogram(histogram_bincount),
    mandelbrot(fractals.mandelbrot, label="mandelbrot_while"),
    mandelbrot(mandelbrot_helper),
    mandelbrot(mandelbrot_columns),
    spmv(sparse_matvec, label="spmv_loops", vectorised=sparse_matvec_numpy),
    spmv(spmv_in_place, vectorised=sparse_matvec_numpy),
    spmv(spmv_slices),
]
