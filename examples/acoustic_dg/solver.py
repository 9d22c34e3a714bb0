"""The nodal discontinuous Galerkin method with upwind fluxes, and fourth-order steps in time.

Each rank has its own elements and, after them, copies of their neighbours on other ranks.
"""

from collections.abc import Callable

import numpy as np

import offloom as ol
from examples.acoustic_dg.element import reference
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.mesh import Mesh
from examples.acoustic_dg.operators import Tables, stage
from offloom import mpi

BOUNDARIES = {"absorbing": (0, 0), "free": (-1, 1), "rigid": (1, -1)}
"""The stress and the velocity of a mirror image, as multiples of the element's own."""
_COURANT = 1.0


class Acoustics:
    def __init__(self, mesh: Mesh, medium: Medium, degree: int, boundary: str = "absorbing"):
        self.mesh, self.medium, self.element = mesh, medium, reference(mesh.ndim, degree)
        ranks = mesh.parts(mpi.size)
        self.own = own = np.flatnonzero(ranks == mpi.rank)
        others, sides = np.divmod(mesh.across[own], mesh.ndim + 1)
        is_remote = ranks[others] != mpi.rank
        held = np.r_[own, np.unique(others[is_remote])]
        places = np.empty(len(ranks), int)
        places[held] = np.arange(len(held))
        self.xyz = np.einsum("nv,evx->xen", self.element.nodes, mesh.corners[own])

        shape = (len(held), mesh.ndim + 2, len(self.element.nodes))
        is_sent = np.zeros(shape[::2], bool)
        elements, faces = np.nonzero(is_remote)
        for element, face in ((elements, faces), (places[others[is_remote]], sides[is_remote])):
            is_sent[element[:, None], self.element.face_nodes[face]] = True
        ids = held[:, None, None] * np.prod(shape[1:]) + np.arange(np.prod(shape[1:])).reshape(
            shape[1:]
        )
        self.links = mpi.GatherScatter(np.where(is_sent[:, None], ids, -1))

        split = medium.parts(own[:, None], mesh.gradients[own, 1:]).swapaxes(1, 2)
        tables = (
            *(self.element.derivatives, self.element.lift, self.element.face_nodes),
            *(split, medium.stiffness[own], 1 / medium.density[own]),
            np.stack([places[others], sides], axis=-1),
            self._riemann(others, boundary),
        )
        self.tables = Tables(*(ol.asarray(np.ascontiguousarray(table)) for table in tables))
        self.state, *self.stages = (ol.zeros(shape) for _ in range(3))

    def _riemann(self, others: np.ndarray, boundary: str) -> np.ndarray:
        """The exact solution of the problem across each face is linear in the two states."""
        mesh, medium, own, ndim = self.mesh, self.medium, self.own, self.mesh.ndim
        normals, sides = mesh.normals[own], (own[:, None], others)
        inner, outer = (medium.impedance(side, normals) for side in sides)
        near, far = (medium.parts(side, normals).swapaxes(-1, -2) for side in sides)
        admittance = np.linalg.pinv(inner + outer, 1e-8, hermitian=True)
        # The velocity at the face, less the element's own.
        jump = admittance @ np.concatenate([-near, -outer, far, outer], axis=-1)
        jump[mesh.on_boundary[own], :, ndim + 2 :] *= np.repeat(BOUNDARIES[boundary], (2, ndim))
        rates = np.concatenate([near.swapaxes(-1, -2), inner], axis=-2) @ jump
        return rates * (ndim / mesh.heights[own])[..., None, None]

    def stable_step(self) -> float:
        crossing = (self.mesh.heights.min(axis=1) / self.medium.fastest).min()
        degree, ndim = self.element.degree, self.mesh.ndim
        return _COURANT * float(crossing) * 2 / ((degree + 1) * (degree + ndim))

    def start(self, fields: Callable[[np.ndarray], np.ndarray]) -> None:
        """`fields(xyz)` gives p, q and the velocity."""
        self.state[len(self.own) :] = 0
        self.state[: len(self.own)] = fields(self.xyz).swapaxes(0, 1)
        self.links.add(self.state)

    def step(self, dt: float) -> None:
        """The equations are linear, so Horner's rule for the exponential serves."""
        current = self.state
        for k in (4, 3, 2, 1):
            out = self.stages[k % 2]
            stage(self.tables, self.state, dt / k, current, out)
            self.links.add(current := out)
        self.state, self.stages[1] = current, self.state

    def fields(self) -> np.ndarray:
        return self.state[: len(self.own)].numpy().swapaxes(0, 1)

    def norm(self, fields: np.ndarray) -> float:
        squares = np.einsum("fem,fem->e", fields @ self.element.mass, fields)
        return float(np.sqrt(mpi.allreduce(squares @ self.mesh.volumes[self.own])))
