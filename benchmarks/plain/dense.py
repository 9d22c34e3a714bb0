"""Dense linear algebra as it is written in textbooks: the matrix product and LU."""

import numpy as np

from benchmarks.plain.phrasing import program
from benchmarks.workloads.linear_algebra import dominant_matrix, lu_factor, lu_factor_numpy


def matmul_ijk(a, b):
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):  # prange
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def matmul_ikj(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):  # prange
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def matmul_rows(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):  # prange
        for k in range(a.shape[1]):
            c[i, :] += a[i, k] * b[k, :]
    return c


def product(a, b):
    return a @ b


def two_matrices(rng, n):
    return rng.random((n, n)), rng.random((n, n))


def lu_doolittle(a):
    n = a.shape[0]
    for k in range(n):
        for j in range(k, n):  # prange
            for p in range(k):
                a[k, j] -= a[k, p] * a[p, j]
        for i in range(k + 1, n):  # prange
            for p in range(k):
                a[i, k] -= a[i, p] * a[p, k]
            a[i, k] /= a[k, k]


def lu_slices(a):
    for k in range(a.shape[0] - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


_SIZES = {"tiny": (11,), "small": (100,), "large": (1024,), "odd": (1013,)}
matmul = program("matmul", two_matrices, **_SIZES)
lu = program("lu", dominant_matrix, **_SIZES)

WORKLOADS = [
    matmul(matmul_ijk, vectorised=product),
    matmul(matmul_ikj, vectorised=product),
    matmul(matmul_rows),
    lu(lu_factor, label="lu_kij", vectorised=lu_factor_numpy),
    lu(lu_doolittle, vectorised=lu_factor_numpy),
    lu(lu_slices),
]
