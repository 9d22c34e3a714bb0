"""Programs as people write them, each with a function that makes arguments of a given size."""

import numpy as np

import offloom as ol
from tests.sharing.ranks import Whole

DISTRIBUTABLE, REFUSED = {}, {}


def grid(n, *rest, dtype=float):
    return (np.random.default_rng(n + len(rest)).random((n, *rest)) * 9).astype(dtype)


def case(make, rtol=0.0):
    return lambda function: DISTRIBUTABLE.setdefault(function.__name__, (function, make, rtol))[0]


def refused(make, words):
    return lambda function: REFUSED.setdefault(function.__name__, (function, make, words))[0]


@case(lambda n: (grid(n, 11), 7), rtol=1e-14)
def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u.sum()


@case(lambda n: (grid(n, 11), grid(n, 11) / 9, 5))
def swapped_with_walls(u, v, steps):
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(u.shape[1]):
                v[i, j] = (u[i - 1, j] + u[i + 1, j]) / 2
        for j in range(u.shape[1]):
            v[0, j] = v[1, j]
            v[-1, j] = v[-2, j]
        u, v = v, u
    return u


@case(lambda n: (grid(n), Whole(np.array([1.0, -4, 6, -4, 1]))))
def filtered(x, weights):
    r, y = len(weights) // 2, np.zeros_like(x)
    for i in range(r, len(x) - r):
        for k in range(-r, r + 1):
            y[i] = max(y[i], weights[k + r] * x[i + k])
    return y


@case(lambda n: (grid(n, 10, dtype=np.uint8) % 2, 3))
def life(cells, steps):
    for _ in range(steps):
        rows = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
        around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - cells
        cells[:] = (around == 3) | ((around == 2) & (cells == 1))
    return np.count_nonzero(cells)


@case(lambda n: (grid(n), grid(n) / 2))
def periodic_and_clamped(u, out):
    n = len(u)
    for i in range(n):
        out[i] = u[i - 1] - u[(i + 2) % n] + u[min(i + 1, n - 1)] * u[max(i - 2, 0)]


@case(lambda n: (grid(n, 9),))
def ghost_rows(u):
    u[0] = u[-2]
    u[-1] = u[1]
    u[1:-1] = u[2:] - u[:-2]


@case(lambda n: (grid(n, 9), grid(n + 1, 9), 4), rtol=1e-14)
def staggered(p, v, steps):
    energy = 0.0
    for _ in range(steps):
        v[1:-1] -= 0.5 * (p[1:] - p[:-1])
        p -= 0.5 * (v[1:] - v[:-1])
        energy += np.sum(p * p)
    return energy


@case(lambda n: (grid(n, 9), grid(n + 1, 9)), rtol=1e-14)
def two_outputs_and_a_sum(p, v):
    total = 0.0
    for i in range(len(p)):
        for j in range(p.shape[1]):
            v[i + 1, j] += p[i, j]
            p[i, j] *= 2
            total += p[i, j]
    return total


@case(lambda n: (grid(2 * n + 1), grid(n + 1)))
def multigrid(fine, coarse):
    coarse[1:-1] = fine[1:-2:2] + 2 * fine[2:-1:2] + fine[3::2]
    fine[::2] += coarse
    fine[1::2] += (coarse[1:] + coarse[:-1]) / 2
    for i in range(len(fine)):
        fine[i] -= coarse[i // 2]


@case(lambda n: (grid(n, 12),))
def red_black(u):
    for colour in range(2):
        for i in ol.prange(1, len(u) - 1):
            for j in range(1 + (i + colour) % 2, u.shape[1] - 1, 2):
                u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


@case(lambda n: (grid(n, 10),))
def pipeline(a):
    lap = 4 * a[1:-1, 1:-1] - a[2:, 1:-1] - a[:-2, 1:-1] - a[1:-1, 2:] - a[1:-1, :-2]
    flux = lap[1:] - lap[:-1]
    return flux[1:] - flux[:-1], np.pad(a, 2, "edge")


@case(lambda n: (grid(n, 10), grid(n).round()), rtol=1e-14)
def reductions(a, x):
    whole = a.max(), a.mean(), a.std(), (a > 8.9).any(), a[a > 4].sum(), np.linalg.norm(a)
    return whole, x.argmax(), a.argmin(), np.vdot(a, a), x @ x, a.sum(axis=0), a.min(axis=1), x @ a


@case(lambda n: (grid(n, dtype=np.int32), Whole(np.arange(9)), Whole(np.zeros(n))))
def into_whole_arrays(k, counts, out):
    for i in range(len(k)):
        counts[k[i]] += 1
        if k[i] > 3:
            out[i] = -k[i]


@case(lambda n: (grid(n), 1e-3), rtol=1e-9)
def conjugate_gradients(b, tolerance):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    old = r @ r
    while np.sqrt(old) > tolerance:
        q = 3 * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        alpha = old / (p @ q)
        x += alpha * p
        r -= alpha * q
        new = r @ r
        p = r + new / old * p
        old = new
    return x


def _places(n):
    return Whole(np.array([[0, 1], [n // 2, 3], [n - 2, 5], [n // 3, 2], [0, 1], [-2, 0]]))


@case(lambda n: (grid(n, 9), _places(n), Whole(np.zeros((3, 6)))), rtol=1e-14)
def sources_and_receivers(u, places, traces):
    for t in range(len(traces)):
        for s in range(len(places)):
            u[places[s, 0], places[s, 1]] += t + s
        u[len(u) // 2, 4] -= 1
        u[1:-1] = u[2:] - u[:-2]
        for r in range(len(places)):
            i, j = places[r]
            traces[t, r] = 0.25 * u[i, j] + 0.75 * u[i + 1, j]
    return u[2, 3] + u[-1, 0] * u[len(u) // 2, 1], u[1].copy()


@case(lambda n: (grid(n, 9) * (1 + 2j), grid(n, 9, dtype=np.float32)), rtol=1e-6)
def columns_outside(z, w):
    for j in range(z.shape[1]):
        for i in range(1, len(z)):
            z[i, j] *= w[i - 1, j]
    x = np.linspace(0, 1, len(w))
    w += x[:, None] * x[-1] - w[0, 0]
    return z.sum()


@case(lambda n: (grid(n, 20), Whole(grid(20, 9))), rtol=1e-14)
def product(a, b):
    return a @ b


@refused(lambda n: (grid(n),), "depend on each other")
def recurrence(x):
    for i in range(1, len(x)):
        x[i] = x[i] / 2 + x[i - 1]


@refused(lambda n: (grid(n, n), grid(n, n)), "does not follow the loop")
def transposed(a, b):
    b[:] = a.T


@refused(lambda n: (grid(n), grid(n)), "against the loop")
def backwards(x, y):
    y[:] = x[::-1]


@refused(lambda n: (grid(n), grid(n, dtype=int), grid(n)), "in 'x'")
def looked_up(x, k, y):
    for i in range(len(y)):
        y[i] = x[k[i]]


@refused(lambda n: (grid(n), grid(n)), "in 'x'")
def all_pairs(x, y):
    for i in range(len(x)):
        for j in range(len(x)):
            y[i] += abs(x[i] - x[j])


@refused(lambda n: (grid(n, 4),), "needs all of")
def spectrum(x):
    return np.linalg.svd(x)[1]


@refused(lambda n: (grid(n),), "view")
def part(x):
    return x[1:]
