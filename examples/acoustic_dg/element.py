"""The reference simplex, in barycentric coordinates. Face f lies opposite vertex f."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from examples.lobatto import lobatto


class Element(NamedTuple):
    degree: int
    powers: np.ndarray
    """Of each node: integers that add up to the degree, one for each vertex."""
    nodes: np.ndarray
    mass: np.ndarray
    """For a volume of one."""
    derivatives: np.ndarray
    """[a, m, n]: of basis function m at node n, by coordinate a + 1."""
    face_nodes: np.ndarray
    """In an order that depends only on the order of the face's vertices."""
    lift: np.ndarray
    """[f, m, n]: the inverse of the mass matrix times face f's, for an area of one."""


def _powers(vertices: int, degree: int) -> np.ndarray:
    every = itertools.product(range(degree + 1), repeat=vertices)
    return np.array([own for own in every if sum(own) == degree])


def _node(powers: tuple[int, ...]) -> np.ndarray:
    """Isaac's (2020) recursive rule, which gives the Lobatto points on the edges."""
    degree = sum(powers)
    if len(powers) == 1 or degree == 0:
        return np.full(len(powers), 1 / len(powers))
    weights = (lobatto(degree)[0][[degree - own for own in powers]] + 1) / 2
    projections = (
        np.insert(_node(powers[:at] + powers[at + 1 :]), at, 0) for at in range(len(powers))
    )
    return weights @ np.array([*projections]) / weights.sum()


def _ways(powers: np.ndarray) -> np.ndarray:
    factorial = np.vectorize(math.factorial, otypes=[float])
    return factorial(powers.sum(axis=-1)) / factorial(powers).prod(axis=-1)


def _bernstein(powers: np.ndarray, points: np.ndarray) -> np.ndarray:
    return _ways(powers) * (points[:, None] ** powers).prod(axis=-1)


def _nodal(vertices: int, degree: int) -> tuple[np.ndarray, ...]:
    """The powers, the nodes, the matrix from values to Bernstein coefficients, and the mass."""
    powers = _powers(vertices, degree)
    nodes = np.array([_node(tuple(own)) for own in powers.tolist()])
    coefficients = np.linalg.inv(_bernstein(powers, nodes))
    integrals = np.outer(_ways(powers), _ways(powers)) / _ways(powers[:, None] + powers)
    integrals /= math.comb(2 * degree + vertices - 1, vertices - 1)
    return powers, nodes, coefficients, coefficients.T @ integrals @ coefficients


def reference(ndim: int, degree: int) -> Element:
    powers, nodes, coefficients, mass = _nodal(ndim + 1, degree)
    partials = np.array(
        [
            degree * (powers[:, at] > 0) * _bernstein(np.maximum(powers - step, 0), nodes)
            for at, step in enumerate(np.eye(ndim + 1, dtype=int))
        ]
    )
    derivatives = ((partials[1:] - partials[0]) @ coefficients).swapaxes(1, 2).copy()
    face_nodes = np.array([np.flatnonzero(column == 0) for column in powers.T])
    lift = _nodal(ndim, degree)[3] @ np.linalg.inv(mass)[face_nodes]
    return Element(degree, powers, nodes, mass, derivatives, face_nodes, lift)
