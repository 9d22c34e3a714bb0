"""Option pricing."""

import math

import numpy as np

from benchmarks.workload import Workload


def normal_cdf(x):
    """The polynomial approximation 26.2.17 of Abramowitz and Stegun."""
    t = 1.0 / (1.0 + 0.2316419 * np.abs(x))
    series = t * (
        0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = 0.3989422804014327 * np.exp(-0.5 * x * x) * series
    return np.where(x > 0.0, 1.0 - tail, tail)


def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    put = call - spot + discounted
    return call, put


def european_options(rng, n):
    return rng.uniform(50, 150, n), rng.uniform(50, 150, n), rng.uniform(0.1, 5, n), 0.03, 0.25


def binomial_tree(spot, strike, rate, volatility, steps):
    """Price one-year American puts on a Cox-Ross-Rubinstein tree."""
    up = math.exp(volatility * math.sqrt(1.0 / steps))
    growth = math.exp(rate / steps)
    p = (growth - 1.0 / up) / (up - 1.0 / up)
    rise, fall = p / growth, (1.0 - p) / growth
    price = np.empty(len(spot))
    for k in range(len(spot)):  # prange
        stock = np.empty(steps + 1)
        value = np.empty(steps + 1)
        for j in range(steps + 1):
            stock[j] = spot[k] * up ** (2.0 * j - steps)
            value[j] = max(strike[k] - stock[j], 0.0)
        for level in range(steps, 0, -1):
            for j in range(level):
                stock[j] *= up
                value[j] = max(rise * value[j + 1] + fall * value[j], strike[k] - stock[j])
        price[k] = value[0]
    return price


def binomial_tree_numpy(spot, strike, rate, volatility, steps):
    up = math.exp(volatility * math.sqrt(1.0 / steps))
    growth = math.exp(rate / steps)
    p = (growth - 1.0 / up) / (up - 1.0 / up)
    rise, fall = p / growth, (1.0 - p) / growth
    stock = spot * up ** (2.0 * np.arange(steps + 1)[:, None] - steps)
    value = np.maximum(strike - stock, 0.0)
    for _ in range(steps):
        stock = stock[:-1] * up
        value = np.maximum(rise * value[1:] + fall * value[:-1], strike - stock)
    return value[0]


def american_options(rng, n, steps):
    return rng.uniform(80, 120, n), rng.uniform(80, 120, n), 0.03, 0.25, steps


WORKLOADS = [
    Workload(black_scholes, european_options, tiny=(37,), small=(5_000,), large=(1_500_000,)),
    Workload(
        binomial_tree,
        american_options,
        tiny=(5, 9),
        small=(32, 100),
        large=(1200, 600),
        vectorised=binomial_tree_numpy,
    ),
]
