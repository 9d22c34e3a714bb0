"""Dense, sparse and matrix-free linear algebra."""

import numpy as np

from benchmarks.workload import Workload


def lu_factor(a):
    """Factor a diagonally dominant matrix in place, without pivoting."""
    n = a.shape[0]
    for k in range(n - 1):
        for i in range(k + 1, n):  # prange
            factor = a[i, k] / a[k, k]
            a[i, k] = factor
            for j in range(k + 1, n):
                a[i, j] -= factor * a[k, j]


def lu_factor_numpy(a):
    # NumPy exposes no LU. Doolittle's ordering puts the arithmetic in BLAS.
    for k in range(len(a)):
        a[k, k:] -= a[k, :k] @ a[:k, k:]
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[:k, k]) / a[k, k]


def dominant_matrix(rng, n):
    return (rng.random((n, n)) + n * np.eye(n),)


def sparse_matvec(starts, columns, values, x):
    """Multiply a matrix in compressed sparse row form by a vector."""
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):  # prange
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total
    return y


def sparse_matvec_numpy(starts, columns, values, x):
    return np.add.reduceat(values * x.take(columns), starts[:-1])  # no row is empty


def sparse_system(rng, n):
    lengths = rng.integers(4, 29, n)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    columns = (np.repeat(np.arange(n), lengths) + rng.integers(-2000, 2000, starts[-1])) % n
    return starts, columns.astype(np.int32), rng.random(starts[-1]), rng.random(n)


def conjugate_gradient(b, shift, iterations):
    """Solve a screened Poisson equation on a line, with zero boundary values."""
    x = np.zeros_like(b)
    residual = b.copy()
    direction = np.zeros(len(b) + 2)
    direction[1:-1] = residual
    norm = np.sum(residual * residual)
    for _ in range(iterations):
        product = (2.0 + shift) * direction[1:-1] - direction[:-2] - direction[2:]
        step = norm / np.sum(direction[1:-1] * product)
        x += step * direction[1:-1]
        residual -= step * product
        new_norm = np.sum(residual * residual)
        direction[1:-1] = residual + (new_norm / norm) * direction[1:-1]
        norm = new_norm
    return x


def conjugate_gradient_numba(b, shift, iterations):
    # With parallel=True, Numba 0.68 never finishes compiling the array form.
    n = len(b)
    x = np.zeros(n)
    product = np.empty(n)
    residual = b.copy()
    direction = np.zeros(n + 2)
    direction[1:-1] = b
    norm = np.sum(b * b)
    for _ in range(iterations):
        curvature = 0.0
        for i in range(n):  # prange
            product[i] = (2.0 + shift) * direction[i + 1] - direction[i] - direction[i + 2]
            curvature += direction[i + 1] * product[i]
        step = norm / curvature
        new_norm = 0.0
        for i in range(n):  # prange
            x[i] += step * direction[i + 1]
            residual[i] -= step * product[i]
            new_norm += residual[i] * residual[i]
        ratio = new_norm / norm
        for i in range(n):  # prange
            direction[i + 1] = residual[i] + ratio * direction[i + 1]
        norm = new_norm
    return x


def right_hand_side(rng, n, iterations):
    return rng.standard_normal(n), 0.05, iterations


WORKLOADS = [
    Workload(
        lu_factor,
        dominant_matrix,
        tiny=(11,),
        small=(100,),
        large=(900,),
        vectorised=lu_factor_numpy,
    ),
    Workload(
        sparse_matvec,
        sparse_system,
        tiny=(15,),
        small=(5_000,),
        large=(1_000_000,),
        vectorised=sparse_matvec_numpy,
    ),
    Workload(
        conjugate_gradient,
        right_hand_side,
        tiny=(33, 4),
        small=(3_000, 20),
        large=(1_000_000, 20),
        for_numba=conjugate_gradient_numba,
        tolerance=1e-11,
    ),
]
