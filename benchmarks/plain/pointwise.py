"""Programs that spend their time on arithmetic: Black-Scholes, pi, n-body and softmax."""

import math

import numpy as np
from scipy import special

from benchmarks.plain.phrasing import NUMBA, program
from benchmarks.workloads import finance, learning, particles


def normal_cdf(x):
    return 0.5 * (1.0 + math.erf(x / math.sqrt(2.0)))


def black_scholes_loop(spot, strike, years, rate, volatility):
    call = np.empty(len(spot))
    put = np.empty(len(spot))
    for i in range(len(spot)):  # prange
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


def black_scholes_arrays(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    n1 = 0.5 * (1.0 + special.erf(d1 / math.sqrt(2.0)))
    n2 = 0.5 * (1.0 + special.erf((d1 - spread) / math.sqrt(2.0)))
    discounted = strike * np.exp(-rate * years)
    call = spot * n1 - discounted * n2
    return call, call - spot + discounted


def pi_loop(n):
    h = 1.0 / n
    total = 0.0
    for i in range(n):  # prange
        x = (i + 0.5) * h
        total += 4.0 / (1.0 + x * x)
    return total * h


def integrand(x):
    return 4.0 / (1.0 + x**2)


def pi_helper(n):
    h = 1.0 / n
    area = 0.0
    for i in range(1, n + 1):  # prange
        area += h * integrand(h * (i - 0.5))
    return area


def pi_arrays(n):
    h = 1.0 / n
    x = (np.arange(n) + 0.5) * h
    return np.sum(4.0 / (1.0 + x * x)) * h


def terms(rng, n):
    return (n,)


def n_body_loops(x, y, z, mass, softening):
    n = len(x)
    ax, ay, az = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):  # prange
        sx = sy = sz = 0.0
        for j in range(n):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            r2 = dx * dx + dy * dy + dz * dz + softening * softening
            pull = mass[j] / (r2 * math.sqrt(r2))
            sx += pull * dx
            sy += pull * dy
            sz += pull * dz
        ax[i], ay[i], az[i] = sx, sy, sz
    return ax, ay, az


def inverse_cube(dx, dy, dz, softening):
    return 1.0 / math.sqrt(dx**2 + dy**2 + dz**2 + softening**2) ** 3


def n_body_helper(x, y, z, mass, softening):
    n = len(x)
    ax, ay, az = np.zeros(n), np.zeros(n), np.zeros(n)
    for i in range(n):  # prange
        for j in range(n):
            if i != j:
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                pull = mass[j] * inverse_cube(dx, dy, dz, softening)
                ax[i] += pull * dx
                ay[i] += pull * dy
                az[i] += pull * dz
    return ax, ay, az


def softmax_loops(logits):
    rows, columns = logits.shape
    out = np.empty_like(logits)
    for i in range(rows):  # prange
        largest = logits[i, 0]
        for j in range(1, columns):
            largest = max(largest, logits[i, j])
        total = np.float32(0.0)
        for j in range(columns):
            out[i, j] = np.exp(logits[i, j] - largest)
            total += out[i, j]
        for j in range(columns):
            out[i, j] /= total
    return out


black_scholes = program(
    "black_scholes",
    finance.european_options,
    tiny=(37,),
    small=(5_000,),
    large=(4_000_000,),
    odd=(3_999_971,),
)
# Numba adds the 2e8 terms in order, which loses digits.
pi = program(
    "pi",
    terms,
    tiny=(51,),
    small=(50_000,),
    large=(200_000_000,),
    odd=(199_999_991,),
    tolerance=1e-11,
)
n_body = program(
    "n_body", particles.star_cluster, tiny=(19,), small=(200,), large=(8192,), odd=(8101,)
)
softmax = program(
    "softmax",
    learning.class_scores,
    tiny=(5, 19),
    small=(128, 256),
    large=(4096, 4096),
    odd=(4099, 4051),
    tolerance=2e-5,
)

WORKLOADS = [
    black_scholes(black_scholes_loop, vectorised=black_scholes_arrays),
    black_scholes(black_scholes_arrays, beyond=NUMBA, jax=True),
    black_scholes(finance.black_scholes, label="black_scholes_polynomial", jax=True),
    pi(pi_loop, vectorised=pi_arrays),
    pi(pi_helper, vectorised=pi_arrays),
    pi(pi_arrays, jax=True),
    n_body(n_body_loops, vectorised=particles.gravity),
    n_body(n_body_helper, vectorised=particles.gravity),
    n_body(particles.gravity, label="n_body_arrays", beyond=("Numba parallel",), jax=True),
    softmax(softmax_loops, vectorised=learning.softmax),
    softmax(learning.softmax_numba, label="softmax_rows"),
    softmax(learning.softmax, label="softmax_arrays", beyond=NUMBA, jax=True),
]
