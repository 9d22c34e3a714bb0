"""Flows to start from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    velocity: Callable
    """Of the viscosity, the points and the time."""
    box: list[tuple[float, float]]
    periodic: tuple[bool, bool, bool]
    viscosity: float
    duration: float
    is_exact: bool


def vortices(viscosity, xyz, t):
    """Taylor and Green's decaying vortices, carried along by a uniform flow."""
    x, y, decay = xyz[0] - t, xyz[1] - t / 2, np.exp(-2 * viscosity * t)
    return np.array([1 + decay * np.sin(x) * np.cos(y), 0.5 - decay * np.cos(x) * np.sin(y), 0 * x])


def kovasznay(viscosity, xyz, t):
    """The steady wake of a grid."""
    rate = 1 / (2 * viscosity) - np.hypot(1 / (2 * viscosity), 2 * np.pi)
    wake, angle = np.exp(rate * xyz[0]), 2 * np.pi * xyz[1]
    return np.array([1 - wake * np.cos(angle), rate / (2 * np.pi) * wake * np.sin(angle), 0 * wake])


def cavity(viscosity, xyz, t):
    """The lid moves, fastest in its middle."""
    x, y, z = xyz
    return np.array([np.isclose(y, 1) * (1 - x**8) ** 2 * (1 - z**8) ** 2, 0 * x, 0 * x])


_TURN = (0.0, 2 * np.pi)
CASES = {
    "cavity": Case(cavity, [(-1, 1)] * 3, (False, False, False), 0.01, 4.0, False),
    "kovasznay": Case(
        kovasznay, [(-0.5, 1), (-0.5, 0.5), (0, 0.5)], (False, True, True), 1 / 40, 0.2, True
    ),
    "taylor-green": Case(vortices, [_TURN] * 3, (True, True, True), 0.05, 1.0, True),
}
