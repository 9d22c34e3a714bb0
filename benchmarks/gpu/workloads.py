"""What the GPU benchmark runs. Each `*_forms.py` has a function of the same name for each."""

from dataclasses import dataclass

import numpy as np

from benchmarks.workload import Workload
from benchmarks.workloads import (
    finance,
    fractals,
    images,
    learning,
    linear_algebra,
    particles,
    statistics,
)


@dataclass(frozen=True, kw_only=True)
class GpuWorkload(Workload):
    """A workload whose `large` size fills a data-centre GPU and overflows its cache."""

    writes: tuple[int, ...] = ()
    """The arguments that it updates, instead of returning anything. Calls are repeated without
    restoring them, so the values must stay bounded."""
    streams: bool = False
    """Whether it passes once over its arguments, so that only bandwidth limits it."""


def copy(target, source):
    target[:] = source


def triad(a, b, c, scale):
    a[:] = b + scale * c


def dot(x, y):
    return x @ y


def argmax(x):
    return np.argmax(x)


def row_sums(table):
    return table.sum(axis=1)


def column_sums(table):
    return table.sum(axis=0)


def cumsum(x):
    return np.cumsum(x)


def compact(x, threshold):
    return x[x > threshold]


def heat_2d(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def small_heat_2d(u, steps):
    """Each step needs the whole of the last, and takes the device less time than its launch."""
    heat_2d(u, steps)


def wave_3d(u, previous, courant2, steps):
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        laplacian = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6.0 * centre
        )
        previous[1:-1, 1:-1, 1:-1] = (
            2.0 * centre - previous[1:-1, 1:-1, 1:-1] + courant2 * laplacian
        )
        u, previous = previous, u


def matmul(a, b):
    return a @ b


def matmul_loops(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def one_array(rng, *shape):
    return (rng.random(shape),)


def two_arrays(rng, *shape):
    return rng.random(shape), rng.random(shape)


def single_precision_matrices(rng, n):
    return rng.random((n, n), np.float32), rng.random((n, n), np.float32)


def triad_inputs(rng, n):
    return np.zeros(n), rng.random(n), rng.random(n), 3.0


def values_and_median(rng, n):
    return rng.random(n), 0.5


def heat_inputs(rng, n, steps):
    return rng.random((n, n)), steps


def wave_inputs(rng, n, steps):
    """`steps` must be even: the functional forms do not track which buffer is which."""
    u = rng.random((n, n, n))
    return u, u.copy(), 0.25, steps


def _sized(function, inputs, tiny, small, large, **details):
    return GpuWorkload(function, inputs, tiny=tiny, small=small, large=large, **details)


# These two measure the copy bandwidth and the cost of a launch, and are in no mean.
COPY = _sized(copy, two_arrays, (700,), (2**20,), (2**26,), writes=(0,), streams=True)
LAUNCHES = _sized(small_heat_2d, heat_inputs, (19, 2), (256, 100), (256, 1000), writes=(0,))

SUITE = [
    _sized(triad, triad_inputs, (700,), (2**20,), (2**26,), writes=(0,), streams=True),
    _sized(finance.black_scholes, finance.european_options, (300,), (2**18,), (2**24,)),
    _sized(dot, two_arrays, (700,), (2**20,), (2**26,), streams=True, tolerance=1e-11),
    _sized(heat_2d, heat_inputs, (19, 3), (512, 20), (4096, 20), writes=(0,)),
    _sized(
        learning.softmax,
        learning.class_scores,
        (3, 300),
        (512, 1024),
        (2**16, 1024),
        tolerance=1e-5,
    ),
    _sized(matmul, two_arrays, (70, 70), (256, 256), (4096, 4096)),
    _sized(
        images.convolve,
        images.image_and_weights,
        (23,),
        (512,),
        (6144,),
        vectorised=images.convolve_numpy,
        tolerance=2e-6,
    ),
    _sized(argmax, one_array, (700,), (2**20,), (2**27,), streams=True),
    _sized(row_sums, one_array, (3, 300), (1024, 1024), (2**14, 2**13), streams=True),
    _sized(column_sums, one_array, (70, 5), (1024, 1024), (2**14, 2**13), streams=True),
    _sized(wave_3d, wave_inputs, (7, 2), (64, 10), (256, 10), writes=(0, 1)),
    _sized(particles.gravity, particles.star_cluster, (5,), (512,), (8192,)),
    _sized(
        statistics.histogram_2d,
        statistics.events,
        (700, 4),
        (2**20, 64),
        (2**25, 64),
        vectorised=statistics.histogram_2d_numpy,
        tolerance=1e-11,
    ),
    _sized(cumsum, one_array, (2000,), (2**20,), (2**26,), tolerance=1e-10),
    _sized(compact, values_and_median, (2000,), (2**20,), (2**26,)),
    _sized(
        linear_algebra.conjugate_gradient,
        linear_algebra.right_hand_side,
        (300, 3),
        (2**18, 10),
        (2**24, 10),
        tolerance=1e-10,
    ),
    _sized(
        matmul_loops,
        single_precision_matrices,
        (70,),
        (256,),
        (4096,),
        vectorised=matmul,
        tolerance=2e-5,
    ),
    # The peers fuse multiplications and additions, which changes a few points on the boundary.
    _sized(
        fractals.mandelbrot,
        fractals.viewport,
        (11, 20),
        (512, 50),
        (2048, 200),
        vectorised=fractals.mandelbrot_numpy,
        tolerance=1e-2,
    ),
]
WORKLOADS = [COPY, LAUNCHES, *SUITE]
