"""u_tt + d u_t = c^2 laplacian(u) + source, of any even order in space and of second order in time.

The last axis is the depth. Outside the model lies a sponge, where d > 0, and then `order / 2`
points that stay zero.
"""

import math
from collections.abc import Sequence

import numpy as np

import offloom as ol
from offloom import mpi


def second_difference(order: int) -> tuple[float, ...]:
    """The weights of a point and of its neighbours at distances 1, 2, ..."""
    r = order // 2
    sides = [
        2 * (-1) ** (k + 1) * math.comb(2 * r, r - k) / (k * k * math.comb(2 * r, r))
        for k in range(1, r + 1)
    ]
    return -2 * sum(sides), *sides


def stable_step(order: int, ndim: int, spacing: float, fastest: float) -> float:
    centre, *sides = second_difference(order)
    return 2 * spacing / fastest / math.sqrt(ndim * (2 * sum(map(abs, sides)) - centre))


def inner(u, r, axis=0, shift=0):
    """Without its outer r points, and moved along one axis."""
    moves = tuple(shift if own == axis else 0 for own in tuple(range(u.ndim)))
    return u[tuple(slice(r + move, n - r + move) for move, n in zip(moves, u.shape))]  # noqa: B905


@ol.jit(fma=True)
def advance(old, now, courant, sponges, weights, source, wavelet, receivers, traces, steps):
    """`courant` is (c dt / h)^2, `sponges` d dt / 2 along each axis. Returns `old` and `now`."""
    r, axes = len(weights) - 1, tuple(range(now.ndim))
    for t in range(*steps):
        laplacian = now.ndim * weights[0] * inner(now, r)
        for k in tuple(range(1, r + 1)):
            pairs = tuple(inner(now, r, axis, k) + inner(now, r, axis, -k) for axis in axes)
            laplacian = laplacian + weights[k] * sum(pairs[1:], pairs[0])
        damping = sum(sponges[1:], sponges[0])
        inner(old, r)[...] = (
            2 * inner(now, r) - (1 - damping) * inner(old, r) + inner(courant, r) * laplacian
        ) / (1 + damping)
        old[source] += wavelet[t]
        traces[:, t] = old[:, *receivers]
        old, now = now, old
    return old, now


class Waves:
    """A shot at the point `source`, recorded along the first axis at the indices `receivers`."""

    def __init__(
        self,
        velocity: np.ndarray,
        spacing: float,
        dt: float,
        wavelet: np.ndarray,
        source: Sequence[int],
        receivers: Sequence[int],
        order: int = 8,
        sponge: int = 30,
        dtype: type = np.float64,
    ) -> None:
        self.margin = margin = sponge + order // 2
        self.shape = shape = tuple(n + 2 * margin for n in velocity.shape)
        self.old, self.now, self.courant = (mpi.zeros(shape, dtype) for _ in range(3))
        # Only this rank's rows of the model are read, so it may be a memory map.
        rows = np.clip(np.array(self.courant.rows, int) - margin, 0, len(velocity) - 1)
        own = np.pad(velocity[rows], [(0, 0)] + [(margin, margin)] * (velocity.ndim - 1), "edge")
        self.courant.local[...] = (own.astype(float) * dt / spacing) ** 2
        # A wave that crosses the sponge twice keeps a thousandth of its amplitude.
        strongest = 3 * math.log(1000) * float(velocity.max()) / (max(sponge, 1) * spacing)
        ramp = strongest * dt / 2 * (np.arange(1, sponge + 1) / max(sponge, 1)) ** 2
        profiles = np.ix_(*(np.r_[ramp[::-1], np.zeros(n), ramp] for n in velocity.shape))
        self.sponges = tuple(ol.asarray(profile, dtype) for profile in profiles)
        self.weights = second_difference(order)
        self.source = tuple(int(at) + margin for at in source)
        self.receivers = tuple(int(at) + margin for at in receivers)
        strength = (float(velocity[tuple(source)]) * dt) ** 2 / spacing**velocity.ndim
        self.wavelet = ol.asarray(strength * wavelet, dtype)
        self.traces = mpi.zeros((shape[0], len(wavelet)), dtype)

    def run(self, steps: range) -> None:
        self.old, self.now = advance(
            *(self.old, self.now, self.courant, self.sponges, self.weights),
            *(self.source, self.wavelet, self.receivers, self.traces, (steps.start, steps.stop)),
        )

    def field(self) -> np.ndarray:
        return inner(self.now.gather(), self.margin)

    def seismogram(self) -> np.ndarray:
        return self.traces.gather()[self.margin : -self.margin]


def ricker(frequency: float, times: np.ndarray) -> np.ndarray:
    phase = (np.pi * (frequency * times - 1.2)) ** 2
    return (1 - 2 * phase) * np.exp(-phase)
