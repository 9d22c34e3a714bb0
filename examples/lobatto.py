"""The Gauss-Lobatto-Legendre points of [-1, 1]."""

import numpy as np
from numpy.polynomial import Legendre


def lobatto(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, their weights, and the matrix that differentiates a polynomial given at them."""
    legendre = Legendre.basis(degree)
    points = np.r_[-1, np.sort(legendre.deriv().roots()), 1]
    points = (points - points[::-1]) / 2
    values = legendre(points)
    derivative = values[:, None] / values / (points[:, None] - points + np.eye(degree + 1))
    derivative -= np.diag(derivative.sum(axis=1))
    return points, 2 / (degree * (degree + 1) * values**2), derivative
