"""u_t + (u . grad) u = -grad p + viscosity * laplacian(u), div u = 0.

The splitting of Karniadakis, Israeli and Orszag (1991), of second order: convection and the curl of
the vorticity are extrapolated, then come a Poisson problem for the pressure and a Helmholtz problem
for each component of the velocity.
"""

from collections.abc import Callable

import numpy as np

import offloom as ol
from examples.flow_sem.elliptic import Elliptic
from examples.flow_sem.mesh import Mesh
from examples.flow_sem.operators import gradient, weak_divergence
from offloom import mpi

COURANT = 0.8
"""The most nodes that the flow may pass in a step."""


@ol.jit
def curl(slopes, scale, out):
    """`slopes[c, x]` is the derivative of component c by coordinate x."""
    for c in range(3):
        a, b = (c + 1) % 3, (c + 2) % 3
        out[c] = scale * (slopes[b, a] - slopes[a, b])


@ol.jit
def convect(u, slopes, out):
    for c in range(3):
        out[c] = -(u[0] * slopes[c, 0] + u[1] * slopes[c, 1] + u[2] * slopes[c, 2])


@ol.jit
def blend(a, x, b, y, out):
    out[...] = a * x + b * y


@ol.jit
def impose(on_wall, walls, normals, rate, u, source):
    """The velocity at the walls, and the flow through them as a source of pressure."""
    for c in range(3):
        u[c] = np.where(on_wall, walls[c], u[c])
    source -= rate * (normals[0] * walls[0] + normals[1] * walls[1] + normals[2] * walls[2])


@ol.jit
def load(mass, force, pressure_slopes):
    force[...] = mass * (force - pressure_slopes)


@ol.jit
def fastest(metrics, u, gaps):
    """In nodes per unit of time."""
    most = 0.0
    for e, k, j, i in np.ndindex(u.shape[1:]):
        rate, node = 0.0, (i, j, k)
        for a in (0, 1, 2):
            m, v = metrics[a, :, e, k, j, i], u[:, e, k, j, i]
            rate += abs(m[0] * v[0] + m[1] * v[1] + m[2] * v[2]) / gaps[node[a]]
        most = max(most, rate)
    return most


class Flow:
    """`given(xyz, t)` is the velocity at the start, and at the walls."""

    def __init__(self, mesh: Mesh, viscosity: float, given: Callable, tolerance: float) -> None:
        self.mesh, self.viscosity, self.given, self.tolerance = mesh, viscosity, given, tolerance
        self.links, self.time, self.steps = mpi.GatherScatter(mesh.ids), 0.0, 0
        assembled = mesh.mass.copy()
        self.links.add(assembled)
        self.d, self.metrics, self.mass, self.fraction, self.normals, self.on_wall = map(
            ol.asarray,
            (
                mesh.derivative,
                mesh.metrics,
                mesh.mass,
                mesh.mass / assembled,
                mesh.normals,
                mesh.on_wall,
            ),
        )
        self.ones, self.gaps = (
            ol.asarray(np.ones_like(mesh.mass)),
            ol.asarray(np.gradient(mesh.points)),
        )
        self.u = ol.asarray(given(mesh.xyz, 0.0))
        self.older, self.convection, self.older_convection, self.force, self.work = (
            ol.zeros(self.u.shape) for _ in range(5)
        )
        self.slopes = ol.zeros((3, *self.u.shape))
        self.pressure, self.source = ol.zeros(mesh.mass.shape), ol.zeros(mesh.mass.shape)
        self.poisson = Elliptic(mesh, self.links, 1, 0, np.zeros_like(mesh.on_wall))
        self.viscous: tuple[float, Elliptic] | None = None
        self.iterations = 0

    def stable_step(self) -> float:
        rate = mpi.allreduce(fastest(self.metrics, self.u, self.gaps), np.maximum)
        return COURANT / rate if rate else np.inf

    def _differentiate(self, v) -> None:
        for c in range(3):
            gradient(self.d, self.metrics, v[c], self.slopes[c])

    def vorticity(self, u):
        """Made continuous by averaging. It is valid until the next step."""
        self._differentiate(u)
        curl(self.slopes, self.fraction, self.work)
        self.links.add(self.work)
        return self.work

    def step(self, dt: float) -> None:
        """All steps must be equally long. The first is of first order."""
        gamma, history, ahead = (
            (1.5, (2.0, -0.5), (2.0, -1.0)) if self.steps else (1.0, (1.0, 0.0), (1.0, 0.0))
        )
        u, new, force, work = self.u, self.older, self.force, self.work
        self.steps, self.time = self.steps + 1, self.time + dt

        self.convection, self.older_convection = self.older_convection, self.convection
        self._differentiate(u)
        convect(u, self.slopes, self.convection)
        blend(history[0] / dt, u, history[1] / dt, self.older, force)
        blend(ahead[0], self.convection, ahead[1], self.older_convection, work)
        blend(1.0, force, 1.0, work, force)
        blend(ahead[0], u, ahead[1], self.older, new)

        self._differentiate(self.vorticity(new))
        curl(self.slopes, self.ones, work)
        blend(1.0, force, -self.viscosity, work, work)
        weak_divergence(self.d, self.metrics, self.mass, work, self.source)
        if self.mesh.on_wall.any():
            walls = np.zeros(u.shape)
            walls[:, self.mesh.on_wall] = self.given(self.mesh.xyz[:, self.mesh.on_wall], self.time)
            impose(self.on_wall, walls, self.normals, gamma / dt, new, self.source)
        self.iterations += self.poisson.solve(self.source, self.pressure, self.tolerance / dt)

        gradient(self.d, self.metrics, self.pressure, work)
        load(self.mass, force, work)
        if self.viscous is None or self.viscous[0] != gamma:
            problem = Elliptic(self.mesh, self.links, self.viscosity, gamma / dt, self.mesh.on_wall)
            self.viscous = gamma, problem
        for c in range(3):
            self.iterations += self.viscous[1].solve(force[c], new[c], self.tolerance / dt**0.5)
        self.u, self.older = new, u

    def error(self, exact: Callable) -> float:
        """The root of the mean square."""
        squares = ((self.u.numpy() - exact(self.mesh.xyz, self.time)) ** 2).sum(axis=0)
        total, volume = mpi.allreduce(
            np.array([np.sum(self.mesh.mass * squares), self.mesh.mass.sum()])
        )
        return float(np.sqrt(total / volume))
