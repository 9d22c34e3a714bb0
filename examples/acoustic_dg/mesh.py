"""Meshes of triangles or tetrahedra: reading, making, checking and splitting them."""

import contextlib
import io
import itertools
import math
from pathlib import Path

import meshio
import numpy as np
from scipy.spatial import KDTree

from examples.files import Refused


class Mesh:
    """`twins` maps each vertex to the one that it is, on a periodic mesh."""

    def __init__(self, points: np.ndarray, cells: np.ndarray, twins: np.ndarray | None = None):
        self.ndim = ndim = cells.shape[1] - 1
        _require((cells >= 0) & (cells < len(points)), "names a vertex that does not exist")
        _require(np.isfinite(points[cells]), "has a coordinate that is not finite")
        # With its vertices in rising order, a face looks the same from both sides.
        names = cells if twins is None else twins[cells]
        order = np.argsort(names, axis=1)
        names, cells = (np.take_along_axis(own, order, axis=1) for own in (names, cells))
        self.corners = points[cells]
        edges = self.corners[:, 1:] - self.corners[:, :1]
        self.volumes = abs(np.linalg.det(edges)) / math.factorial(ndim)
        _require(self.volumes > 1e-10 * abs(edges).max(axis=(1, 2)) ** ndim, "is flat")
        inverse = np.linalg.inv(edges).swapaxes(1, 2)
        self.gradients = np.concatenate([-inverse.sum(axis=1, keepdims=True), inverse], axis=1)
        """[e, v] is that of the barycentric coordinate of vertex v."""
        self.heights = 1 / np.linalg.norm(self.gradients, axis=2)
        self.normals = -self.gradients * self.heights[..., None]

        faces = np.stack([np.delete(names, at, axis=1) for at in range(ndim + 1)], axis=1)
        self.across = _partners(faces.reshape(-1, ndim)).reshape(names.shape)
        """For each face, its number in the other element; at a boundary its own."""
        self.on_boundary = self.across == np.arange(names.size).reshape(names.shape)
        facing = (self.normals * self.normals.reshape(-1, ndim)[self.across]).sum(axis=2) < 0
        _require(facing | self.on_boundary, "overlaps a neighbour")
        if self.on_boundary.any():
            self._require_no_cracks()

    def _require_no_cracks(self) -> None:
        """Two vertices at one place, or one in the middle of a face, would make an inner wall."""
        elements, opposite = np.nonzero(self.on_boundary)
        corners, ndim = self.corners[elements], self.ndim
        centres = (corners.sum(axis=1) - corners[np.arange(len(elements)), opposite]) / ndim
        beyond = centres + 1e-6 * (self.normals * self.heights[..., None])[elements, opposite]
        ranks = [*range(1, min(len(elements), 12) + 1)]
        _, near = KDTree(corners.mean(axis=1)).query(beyond, ranks)
        others = elements[near]
        offsets = beyond[:, None] - self.corners[others, 0]
        inside = np.einsum("fnvx,fnx->fnv", self.gradients[others], offsets) + np.eye(ndim + 1)[0]
        is_sound = np.ones(len(self.corners), bool)
        is_sound[elements[(inside > -1e-9).all(axis=2).any(axis=1)]] = False
        _require(is_sound, "touches another without sharing a face with it")

    def parts(self, count: int) -> np.ndarray:
        """A rank for each element, by cutting across the longest side again and again."""
        centres, ranks = self.corners.mean(axis=1), np.zeros(len(self.corners), int)

        def cut(elements: np.ndarray, first: int, stop: int) -> None:
            ranks[elements] = first
            if stop - first > 1:
                along = centres[elements, np.ptp(centres[elements], axis=0).argmax()]
                middle, elements = (first + stop) // 2, elements[np.argsort(along, kind="stable")]
                size = len(elements) * (middle - first) // (stop - first)
                cut(elements[:size], first, middle)
                cut(elements[size:], middle, stop)

        if len(ranks) < count:
            raise Refused(f"{count} ranks need as many elements, not {len(ranks)}")
        cut(np.arange(len(ranks)), 0, count)
        return ranks


def _require(holds: np.ndarray, problem: str) -> None:
    if not holds.all():
        raise Refused(f"the mesh is broken: element {np.argwhere(~holds)[0, 0]} {problem}")


def _partners(faces: np.ndarray) -> np.ndarray:
    order = np.lexsort(faces.T)
    same = np.flatnonzero((faces[order[1:]] == faces[order[:-1]]).all(axis=1))
    is_sound = np.ones(len(faces), bool)
    is_sound[order[same[1:][np.diff(same) == 1]]] = False
    _require(is_sound.reshape(-1, faces.shape[1] + 1), "has a face that three elements share")
    partners = np.arange(len(faces))
    partners[order[same]], partners[order[same + 1]] = order[same + 1], order[same]
    return partners


def read(path: Path) -> tuple[Mesh, dict[str, np.ndarray]]:
    """With its cell data. Cells of lower dimension, which mark boundaries, are left out."""
    try:
        # meshio prints what is wrong, and may then end the program.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            found = meshio.read(path)
    except (Exception, SystemExit) as error:
        reason = "it is not in the format of its name" if isinstance(error, SystemExit) else error
        raise Refused(f"cannot read the mesh {path}: {reason}") from None
    ndim = max((block.dim for block in found.cells if len(block)), default=0)
    chosen = [at for at, block in enumerate(found.cells) if block.dim == ndim]
    kinds = {found.cells[at].type for at in chosen}
    if kinds not in ({"triangle"}, {"tetra"}):
        listed = ", ".join(sorted(kinds)) or "no"
        raise Refused(
            f"the mesh {path} has {listed} cells; it needs straight triangles or tetrahedra"
        )
    points = found.points.astype(float)
    if ndim == 2 and points.shape[1] == 3:
        if np.ptp(points, axis=0).min() > 1e-9 * np.ptp(points, axis=0).max():
            raise Refused(f"the triangles of the mesh {path} are not in a coordinate plane")
        points = np.delete(points, np.ptp(points, axis=0).argmin(), axis=1)
    cells = np.concatenate([found.cells[at].data for at in chosen]).astype(int)
    data = {
        name: np.concatenate([blocks[at] for at in chosen])
        for name, blocks in found.cell_data.items()
    }
    return Mesh(points, cells), data


def box(ndim: int, count: int, periodic: bool = False, jitter: float = 0.15) -> Mesh:
    """The unit square or cube, in `count` cells a side, with its inner vertices moved at random."""
    shape = (count + 1,) * ndim
    lattice = np.indices(shape).reshape(ndim, -1)
    twins = np.ravel_multi_index(tuple(lattice % count), shape)
    moves = np.random.default_rng(0).uniform(-jitter, jitter, lattice.shape)[:, twins]
    points = (lattice + moves * (lattice % count > 0)).T / count
    origins = np.flatnonzero((lattice < count).all(axis=0))
    strides = (count + 1) ** np.arange(ndim)
    paths = np.array([np.cumsum([0, *steps]) for steps in itertools.permutations(strides)])
    return Mesh(
        points, (origins[:, None, None] + paths).reshape(-1, ndim + 1), twins if periodic else None
    )
