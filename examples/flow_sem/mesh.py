"""A deformed box of hexahedra. Each rank builds only its own.

Fields have the axes (element, k, j, i), after any axis of components.
"""

from collections.abc import Sequence

import numpy as np

from examples.files import Refused
from examples.lobatto import lobatto
from offloom import mpi


class Mesh:
    def __init__(
        self,
        counts: Sequence[int],
        degree: int,
        box: Sequence[tuple[float, float]],
        periodic: Sequence[bool],
        deformation: float = 0.0,
    ) -> None:
        total = int(np.prod(counts))
        if total < mpi.size:
            raise Refused(f"{mpi.size} ranks need as many elements, not {total}")
        numbers = np.arange(total * mpi.rank // mpi.size, total * (mpi.rank + 1) // mpi.size)
        cells = np.array(np.unravel_index(numbers, counts, "F"))[..., None, None, None]
        nodes = np.indices((degree + 1,) * 3)[::-1, None]
        self.points, weights, self.derivative = lobatto(degree)
        counts, (low, high) = _column(counts), map(_column, zip(*box, strict=True))

        # The faces of the box stay flat, so that periodic ones still match.
        unit = (cells + (self.points[nodes] + 1) / 2) / counts
        bulge = np.sin(np.pi * _column([2, 2, 1]) * unit).prod(axis=0) / (2 * np.pi)
        self.xyz = low + (high - low) * (unit + deformation * bulge * _column([1, -1, 0.5]))

        lattice, lengths = cells * degree + nodes, counts * degree + ~_column(periodic)
        self.ids = np.ravel_multi_index(tuple(lattice % lengths), lengths.ravel(), order="F")

        tangents = np.array([self._along(axis, self.xyz) for axis in range(3)])
        jacobians = np.moveaxis(tangents, (0, 1), (-1, -2))
        volumes = np.linalg.det(jacobians)
        inverted = numbers[~(volumes > 0).all(axis=(1, 2, 3))][:1].tolist()
        if broken := sum(mpi.allgather(inverted), []):  # noqa: RUF017
            raise Refused(f"the mesh is broken: element {broken[0]} is inside out")
        self.metrics = np.moveaxis(np.linalg.inv(jacobians), (-2, -1), (0, 1)).copy()
        """[a, x] is the derivative of reference coordinate a by coordinate x."""
        self.mass = volumes * weights[nodes].prod(axis=0)

        sides = (lattice == counts * degree).astype(int) - (lattice == 0)
        sides *= ~_column(periodic)
        self.on_wall = sides.any(axis=0)
        self.normals = np.einsum("a...,ax...->x...", sides, self.metrics) * self.mass / weights[0]
        """Of the walls, times the area that belongs to each node."""

    def _along(self, axis: int, field: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.moveaxis(field, -1 - axis, -1) @ self.derivative.T, -1, -1 - axis)

    def factors(self) -> np.ndarray:
        """Of the stiffness operator: for each element, the entries rr, rs, rt, ss, st and tt."""
        products = np.einsum("ax...,bx...->ab...", self.metrics, self.metrics) * self.mass
        return np.ascontiguousarray(products[np.triu_indices(3)].swapaxes(0, 1))

    def stiffness_diagonal(self) -> np.ndarray:
        rr, rs, rt, ss, st, tt = self.factors().swapaxes(0, 1)
        squares, own = self.derivative**2, np.diag(self.derivative)
        k, j, i = np.ix_(own, own, own)
        return (
            np.einsum("mi,ekjm->ekji", squares, rr)
            + np.einsum("mj,ekmi->ekji", squares, ss)
            + np.einsum("mk,emji->ekji", squares, tt)
            + 2 * (rs * i * j + rt * i * k + st * j * k)
        )


def _column(values: Sequence) -> np.ndarray:
    return np.reshape(values, (3, 1, 1, 1, 1))
