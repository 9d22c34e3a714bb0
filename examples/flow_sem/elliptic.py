"""Helmholtz and Poisson problems, by conjugate gradients with Jacobi's preconditioner."""

import numpy as np

import offloom as ol
from examples.files import Refused
from examples.flow_sem.mesh import Mesh
from examples.flow_sem.operators import helmholtz
from offloom import mpi

_MOST_ITERATIONS = 20_000


@ol.jit(fma=True)
def dot(a, b):
    return np.sum(a * b)


@ol.jit(fma=True)
def new_direction(p, r, inverse, beta):
    p[...] = inverse * r + beta * p


@ol.jit(fma=True)
def move(x, r, p, q, weights, alpha):
    x += alpha * p
    r -= alpha * q
    return np.sum(weights * r * r)


@ol.jit
def residual(r, b):
    r[...] = b - r


@ol.jit
def remove_mean(r, mean):
    r -= mean


class Elliptic:
    """(viscosity * stiffness + shift * mass) x = b, where x stays as it is at `fixed` nodes."""

    def __init__(self, mesh: Mesh, links: mpi.GatherScatter, viscosity, shift, fixed) -> None:
        self.links, self.is_singular = links, shift == 0
        arrays = map(ol.asarray, (mesh.derivative, mesh.factors(), mesh.mass))
        self.operator = (*arrays, float(viscosity), float(shift))
        diagonal = viscosity * mesh.stiffness_diagonal() + shift * mesh.mass
        both = np.array([diagonal, np.ones_like(diagonal)])
        links.add(both)
        inverse, share = ~fixed / both[0], 1 / both[1]
        self.inverse, self.share, self.weights = map(ol.asarray, (inverse, share, inverse * share))
        self.unknowns = mpi.allreduce(share.sum())
        self.r, self.p, self.q = (ol.zeros(diagonal.shape) for _ in range(3))

    def solve(self, b, x, tolerance: float) -> int:
        """`b` holds each element's own part, and `x` a guess. Returns the number of iterations."""
        r, p, q = self.r, self.p, self.q
        helmholtz(*self.operator, x, r)
        residual(r, b)
        self.links.add(r)
        if self.is_singular:
            remove_mean(r, mpi.allreduce(dot(r, self.share)) / self.unknowns)
        size, old = mpi.allreduce(move(x, r, p, q, self.weights, 0.0)), np.inf
        for iteration in range(_MOST_ITERATIONS):
            if size <= tolerance**2:
                return iteration
            if not np.isfinite(size):
                break
            new_direction(p, r, self.inverse, size / old)
            helmholtz(*self.operator, p, q)
            alpha = size / mpi.allreduce(dot(p, q))
            self.links.add(q)
            size, old = mpi.allreduce(move(x, r, p, q, self.weights, alpha)), size
        raise Refused(f"conjugate gradients did not reach the tolerance {tolerance:g}")
