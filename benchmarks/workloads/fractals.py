"""Escape-time fractals: uneven work, and a loop of unknown length."""

import numpy as np

from benchmarks.workload import Workload


def mandelbrot(xs, ys, limit):
    escape = np.empty((len(ys), len(xs)), np.int32)
    for i in range(len(ys)):  # prange
        for j in range(len(xs)):
            x = y = 0.0
            n = 0
            while n < limit and x * x + y * y <= 4.0:
                x, y = x * x - y * y + xs[j], 2.0 * x * y + ys[i]
                n += 1
            escape[i, j] = n
    return escape


def mandelbrot_numpy(xs, ys, limit):
    cx, cy = (grid.ravel() for grid in np.meshgrid(xs, ys))
    escape = np.full(cx.size, limit, np.int32)
    pixel = np.arange(cx.size)
    x, y = np.zeros((2, cx.size))
    for n in range(limit):
        inside = x * x + y * y <= 4.0
        escape[pixel[~inside]] = n
        pixel, x, y, cx, cy = (a[inside] for a in (pixel, x, y, cx, cy))
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
    return escape.reshape(len(ys), len(xs))


def viewport(rng, n, limit):
    return np.linspace(-2.0, 0.6, n), np.linspace(-1.2, 1.2, n), limit


WORKLOADS = [
    Workload(
        mandelbrot,
        viewport,
        tiny=(11, 20),
        small=(64, 60),
        large=(600, 200),
        vectorised=mandelbrot_numpy,
    ),
]
