"""The workloads under `torch.compile`, for fixed shapes.

A time loop stays in Python around a compiled step: traced whole, it would be unrolled.
"""

import torch
from torch.nn.functional import pad

from benchmarks.gpu import workloads
from benchmarks.gpu.contenders import with_module_as_np
from benchmarks.workloads import particles

compiled = torch.compile(dynamic=False, fullgraph=True)

argmax = compiled(with_module_as_np(workloads.argmax, torch))
gravity = compiled(with_module_as_np(particles.gravity, torch))
dot = compiled(workloads.dot)
row_sums = compiled(workloads.row_sums)
column_sums = compiled(workloads.column_sums)
matmul = matmul_loops = compiled(workloads.matmul)
# Its length depends on the data, so the compiler would only call the same library kernels.
compact = workloads.compact


@compiled
def copy(target, source):
    return source.clone()


@compiled
def triad(a, b, c, scale):
    return b + scale * c


def _normal_cdf(x):
    t = 1.0 / (1.0 + 0.2316419 * torch.abs(x))
    series = t * (
        0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = 0.3989422804014327 * torch.exp(-0.5 * x * x) * series
    return torch.where(x > 0.0, 1.0 - tail, tail)


@compiled
def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * torch.sqrt(years)
    d1 = (torch.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * torch.exp(-rate * years)
    call = spot * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
    return call, call - spot + discounted


@compiled
def cumsum(x):
    return torch.cumsum(x, 0)


@compiled
def softmax(logits):
    return torch.softmax(logits, 1)


def _with_border(interior, border):
    """Join them in a form that fuses with the computation of `interior`."""
    widths = (1, 1) * border.ndim
    inside = pad(torch.ones_like(interior, dtype=torch.bool), widths)
    return torch.where(inside, pad(interior, widths), border)


@compiled
def _heat_step(u):
    return _with_border(0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]), u)


def heat_2d(u, steps):
    for _ in range(steps):
        u = _heat_step(u)
    return u


small_heat_2d = heat_2d


@compiled
def _wave_step(u, previous, courant2):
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
    return _with_border(2.0 * centre - previous[1:-1, 1:-1, 1:-1] + courant2 * laplacian, previous)


def wave_3d(u, previous, courant2, steps):
    for _ in range(steps):
        u, previous = _wave_step(u, previous, courant2), u
    return u, previous


@compiled
def convolve(image, weights):
    # Shifted slices fuse into one kernel; cuDNN is built for many channels.
    kh, kw = weights.shape
    height, width = image.shape[0] - kh + 1, image.shape[1] - kw + 1
    out = 0.0
    for p in range(kh):
        for q in range(kw):
            out = out + weights[p, q] * image[p : p + height, q : q + width]
    return out


@compiled
def histogram_2d(x, y, weight, bins):
    inside = (x >= 0.0) & (x < 1.0) & (y >= 0.0) & (y < 1.0)
    cell = (x * bins).long() * bins + (y * bins).long()
    # Events outside add nothing, to scattered cells: in one cell their atomics would queue.
    counts = x.new_zeros(bins * bins).index_add(0, cell % (bins * bins), weight * inside)
    return counts.reshape(bins, bins)


@compiled
def _gradient_step(x, residual, direction, norm, shift):
    padded = pad(direction, (1, 1))
    product = (2.0 + shift) * direction - padded[:-2] - padded[2:]
    length = norm / torch.sum(direction * product)
    residual = residual - length * product
    new_norm = torch.sum(residual * residual)
    return x + length * direction, residual, residual + new_norm / norm * direction, new_norm


def conjugate_gradient(b, shift, iterations):
    # Passing `b` twice would compile the first step apart from the others.
    state = torch.zeros_like(b), b, b.clone(), b @ b
    for _ in range(iterations):
        state = _gradient_step(*state, shift)
    return state[0]


@compiled
def _escape_steps(x, y, n, xs, ys, steps):
    for _ in range(steps):
        n = n + (x * x + y * y <= 4.0)  # never again once false: a point outside only grows
        x, y = x * x - y * y + xs, 2.0 * x * y + ys[:, None]
    return x, y, n


def mandelbrot(xs, ys, limit):
    x = xs.new_zeros((len(ys), len(xs)))
    state = x, x.clone(), x.int()
    for done in range(0, limit, 5):  # compile time grows exponentially with the steps fused
        state = _escape_steps(*state, xs, ys, min(5, limit - done))
    return state[2]
