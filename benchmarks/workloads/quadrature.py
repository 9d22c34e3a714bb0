"""Numerical integration: all arithmetic and no memory."""

import math

import numpy as np

from benchmarks.workload import Workload


def damped_wave(x):
    return math.exp(-0.1 * x) * math.sin(x) / (1.0 + x * x)


def simpson(a, b, intervals):
    h = (b - a) / intervals
    total = 0.0
    for i in range(1, intervals):  # prange
        total += (4.0 if i % 2 == 1 else 2.0) * damped_wave(a + i * h)
    return (damped_wave(a) + total + damped_wave(b)) * h / 3.0


def simpson_numpy(a, b, intervals):
    x, h = np.linspace(a, b, intervals + 1, retstep=True)
    y = np.exp(-0.1 * x) * np.sin(x) / (1.0 + x * x)
    return (y[0] + 4.0 * y[1:-1:2].sum() + 2.0 * y[2:-1:2].sum() + y[-1]) * h / 3.0


def interval(rng, intervals):
    return 0.0, 20.0, intervals


WORKLOADS = [
    Workload(
        simpson,
        interval,
        tiny=(50,),
        small=(10_000,),
        large=(5_000_000,),
        vectorised=simpson_numpy,
        tolerance=1e-11,
    ),
]
