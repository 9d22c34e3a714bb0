"""Image filters in single precision."""

import numpy as np

from benchmarks.workload import Workload


def convolve(image, weights):
    kh, kw = weights.shape
    out = np.empty((image.shape[0] - kh + 1, image.shape[1] - kw + 1), np.float32)
    for i in range(out.shape[0]):  # prange
        for j in range(out.shape[1]):
            total = np.float32(0.0)
            for p in range(kh):
                for q in range(kw):
                    total += weights[p, q] * image[i + p, j + q]
            out[i, j] = total
    return out


def convolve_numpy(image, weights):
    kh, kw = weights.shape
    height, width = image.shape[0] - kh + 1, image.shape[1] - kw + 1
    out = np.zeros((height, width), np.float32)
    for p in range(kh):
        for q in range(kw):
            out += weights[p, q] * image[p : p + height, q : q + width]
    return out


def image_and_weights(rng, n):
    return rng.random((n, n), np.float32), rng.random((5, 5), np.float32)


def window_sum(a):
    rows = a[:-2, :] + a[1:-1, :] + a[2:, :]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def harris_corners(image, k):
    gx = image[1:-1, 2:] - image[1:-1, :-2]
    gy = image[2:, 1:-1] - image[:-2, 1:-1]
    xx = window_sum(gx * gx)
    yy = window_sum(gy * gy)
    xy = window_sum(gx * gy)
    trace = xx + yy
    return xx * yy - xy * xy - k * trace * trace


def image_and_sensitivity(rng, n):
    # A float32 constant, because Numba would widen the image to match a Python float.
    return rng.random((n, n), np.float32), np.float32(0.04)


WORKLOADS = [
    Workload(
        convolve,
        image_and_weights,
        tiny=(13,),
        small=(128,),
        large=(2000,),
        vectorised=convolve_numpy,
        tolerance=2e-6,
    ),
    Workload(
        harris_corners,
        image_and_sensitivity,
        tiny=(13,),
        small=(160,),
        large=(2000,),
        tolerance=1e-6,
    ),
]
