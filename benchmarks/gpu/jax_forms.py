"""The workloads in JAX. The contender jits each, with numbers static and targets donated."""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.gpu import workloads
from benchmarks.gpu.contenders import with_module_as_np
from benchmarks.workloads import finance, learning, particles

# These are functional as they stand.
argmax = with_module_as_np(workloads.argmax, jnp)
black_scholes = with_module_as_np(finance.black_scholes, jnp)
cumsum = with_module_as_np(workloads.cumsum, jnp)
gravity = with_module_as_np(particles.gravity, jnp)
softmax = with_module_as_np(learning.softmax, jnp)
dot, row_sums, column_sums = workloads.dot, workloads.row_sums, workloads.column_sums
matmul = matmul_loops = workloads.matmul


def copy(target, source):
    return source.copy()


def triad(a, b, c, scale):
    return b + scale * c


def _time_loop(step, state, steps):
    # Two steps a turn let two buffers alternate; with one, XLA copies the result back each time.
    return lax.fori_loop(0, steps, lambda _, x: lax.optimization_barrier(step(x)), state, unroll=2)


def heat_2d(u, steps):
    def step(u):
        mean = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        # One kernel, where `u.at[...].set` would need a second because it reads its own target.
        return jnp.where(jnp.pad(jnp.ones(mean.shape, bool), 1), jnp.pad(mean, 1), u)

    return _time_loop(step, u, steps)


small_heat_2d = heat_2d


def wave_3d(u, previous, courant2, steps):
    def step(state):
        u, previous = state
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
        inside = jnp.pad(jnp.ones(centre.shape, bool), 1)
        following = 2.0 * u - previous + courant2 * jnp.pad(laplacian, 1)
        return jnp.where(inside, following, previous), u

    return _time_loop(step, (u, previous), steps)


def convolve(image, weights):
    # Shifted slices fuse into one kernel; cuDNN is built for many channels.
    kh, kw = weights.shape
    height, width = image.shape[0] - kh + 1, image.shape[1] - kw + 1
    taps = ((p, q) for p in range(kh) for q in range(kw))
    return sum(weights[p, q] * image[p : p + height, q : q + width] for p, q in taps)


def histogram_2d(x, y, weight, bins):
    inside = (x >= 0.0) & (x < 1.0) & (y >= 0.0) & (y < 1.0)
    cell = (x * bins).astype(jnp.int32) * bins + (y * bins).astype(jnp.int32)
    counts = jnp.zeros(bins * bins).at[jnp.where(inside, cell, bins * bins)]
    return counts.add(weight, mode="drop").reshape(bins, bins)


@jax.jit
def _move_to_front(x, threshold):
    kept = x > threshold
    ends = jnp.cumsum(kept, dtype=jnp.int32)
    return jnp.zeros_like(x).at[jnp.where(kept, ends - 1, len(x))].set(x, mode="drop"), ends[-1]


def compact(x, threshold):
    padded, count = _move_to_front(x, threshold)
    return padded[: int(count)]


JITTED_INSIDE = {compact}
"""`jit` cannot return an array whose length depends on the data."""


def conjugate_gradient(b, shift, iterations):
    def step(state):
        x, residual, direction, norm = state
        padded = jnp.pad(direction, 1)
        product = (2.0 + shift) * direction - padded[:-2] - padded[2:]
        length = norm / jnp.sum(direction * product)
        residual = residual - length * product
        new_norm = jnp.sum(residual * residual)
        return x + length * direction, residual, residual + new_norm / norm * direction, new_norm

    return _time_loop(step, (jnp.zeros_like(b), b, b, jnp.sum(b * b)), iterations)[0]


def mandelbrot(xs, ys, limit):
    def step(_, state):
        x, y, n = state
        inside = x * x + y * y <= 4.0  # never again once false: a point outside only grows
        return x * x - y * y + xs, 2.0 * x * y + ys[:, None], n + inside

    origin = jnp.zeros((len(ys), len(xs)))
    return lax.fori_loop(0, limit, step, (origin, origin, origin.astype(jnp.int32)), unroll=10)[2]
