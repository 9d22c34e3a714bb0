"""The five kernels: their Python, their sizes, and how a hand-written version is called."""

import numpy as np

from benchmarks.plain.dense import matmul_ijk, product, two_matrices
from benchmarks.plain.irregular import histogram_bincount, histogram_loop, random_bytes
from benchmarks.plain.pointwise import pi_arrays, pi_loop, terms
from benchmarks.workload import Workload
from benchmarks.workloads.images import convolve, convolve_numpy, image_and_weights
from benchmarks.workloads.linear_algebra import dominant_matrix, lu_factor, lu_factor_numpy


def _kernel(label, function, vectorised, inputs, small, large, tolerance=1e-12) -> Workload:
    sizes = {"tiny": (small,), "small": (small,), "large": (large,)}
    return Workload(
        function, inputs, vectorised=vectorised, tolerance=tolerance, label=label, **sizes
    )


KERNELS = [
    _kernel("matmul", matmul_ijk, product, two_matrices, 301, 1000),
    _kernel("lu", lu_factor, lu_factor_numpy, dominant_matrix, 301, 1000),
    _kernel("convolution", convolve, convolve_numpy, image_and_weights, 301, 2000, 2e-6),
    _kernel("pi", pi_loop, pi_arrays, terms, 100_003, 50_000_000, 1e-11),
    _kernel("histogram", histogram_loop, histogram_bincount, random_bytes, 100_003, 50_000_000),
]


# Each takes the C function and then the Python form's arguments, and allocates what that returns.


def _matmul(call, a, b):
    call(len(a), a, b, c := np.zeros(a.shape))
    return c


def _lu(call, a):
    call(len(a), a)


def _convolution(call, image, weights):
    width = len(image) - len(weights) + 1
    call(len(image), len(weights), image, weights, out := np.empty((width, width), np.float32))
    return out


def _pi(call, n):
    call(n, result := np.empty(1))
    return result[0]


def _histogram(call, data):
    call(len(data), data, counts := np.zeros(256, np.int64))
    return counts


CALLERS = {
    "matmul": _matmul,
    "lu": _lu,
    "convolution": _convolution,
    "pi": _pi,
    "histogram": _histogram,
}
