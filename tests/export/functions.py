"""Functions to export, each with its calls. The first call is the sample."""

import math

import numpy as np

import offloom as ol

rng = np.random.default_rng(11)
TAPS, GAIN = np.array([1, 4, 6, 4, 1], np.int16), 3


def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u.sum()


def smooth(x):
    y = np.zeros(max(len(x) - 4, 0), np.int16)
    for i in range(len(y)):
        for k in range(len(TAPS)):
            y[i] += TAPS[k] * x[i + k]
    return y * GAIN, x[::-2]


def squares(x, y):
    return x * x - y * y, np.argmax(x)


def product(a, b):
    return a @ b


def counts(keys, weights, size):
    found = np.zeros(size)
    for i in range(len(keys)):
        found[keys[i]] += weights[i]
    return found


def integers(a, b):
    if a < -100:
        raise ValueError('"a" is too low */')
    return a // b, a % b, a * a * b, np.int32(a % 1000) * np.int32(2**30), a > b


def below(n, x):
    return n < x, n == x, n / 3


def spiral(z, turn):
    z *= turn
    return z.sum(), np.abs(z) + math.sin(turn.real)


def primes(n):
    found = []
    for k in range(2, n):
        for d in range(2, k):
            if k % d == 0:
                break
        else:
            found.append(k)
    return found


def ordered(x):
    return np.sort(x[x > 0.5])


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def noise(out, seed):
    for i in range(len(out)):
        out[i] = ol.random.integers(seed, i, 0, 10**12)


def single(*shape):
    return rng.random(shape, np.float32)


def samples(count):
    return rng.integers(-30000, 30000, count).astype(np.int16)


CALLS = {
    heat: [(rng.random((40, 70)), 5), (rng.random((300, 301)), 3), (rng.random((1, 2)), 2)],
    smooth: [(samples(1500),), (samples(3),)],
    squares: [
        (single(500), single(500)),
        (single(77), single(1)),
        (single(5), single(4)),
        (single(0), single(0)),
    ],
    product: [(single(50, 70), single(70, 90)), (single(1, 3), single(3, 2))],
    counts: [(rng.integers(-9, 9, 999), rng.random(999), size) for size in (9, 5, -1)],
    integers: [(-7, 2), (2**40, -3), (5, 0), (-101, 1), (3 * 10**8, -17)],
    below: [(1, 2.5), (2**53 + 1, 2.0**53), (2**63 - 1, 2.0**63), (-(2**63), -(2.0**63))],
    spiral: [(rng.random(33) + 1j * rng.random(33), 0.5 - 2j)],
    primes: [(200,), (0,)],
    ordered: [(rng.random(700),), (np.zeros(3),)],
    fibonacci: [(15,)],
    noise: [(np.zeros(100, np.int64), 7)],
}
ROUNDED = {heat: 1e-13, product: 1e-6, counts: 1e-13, spiral: 1e-14}
"""The tolerances of those that have sums or functions of floats."""
