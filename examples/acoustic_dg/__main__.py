"""A pulse of sound on an unstructured mesh, in an isotropic or anisotropic medium."""

import argparse
from pathlib import Path

import meshio
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import Delaunay

from examples import running
from examples.acoustic_dg import mesh as meshes
from examples.acoustic_dg.element import Element
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.solver import BOUNDARIES, Acoustics
from examples.files import Refused
from examples.running import positive
from offloom import mpi

MEDIA = {
    "isotropic": {},
    "vti": {"epsilon": 0.3, "delta": 0.1},
    "tti": {"epsilon": 0.3, "delta": 0.1, "tilt": 35.0},
}
PROPERTIES = ("speed", "density", "epsilon", "delta", "tilt")


def small_cells(element: Element, count: int) -> np.ndarray:
    """Linear simplices between the nodes of each element."""
    lattice = element.powers[:, 1:]
    pieces = Delaunay(lattice).simplices
    pieces = pieces[abs(np.linalg.det(lattice[pieces[:, 1:]] - lattice[pieces[:, :1]])) > 0.5]
    return (len(lattice) * np.arange(count)[:, None, None] + pieces).reshape(-1, pieces.shape[1])


def write_vtu(path: Path, points, cells, pressure, velocity) -> None:
    points, velocity = (np.pad(own, [(0, 0), (0, 3 - own.shape[1])]) for own in (points, velocity))
    kind = "triangle" if cells.shape[1] == 3 else "tetra"
    meshio.Mesh(points, {kind: cells}, {"pressure": pressure, "velocity": velocity}).write(path)


def draw(path: Path, points, cells, pressure, centre, title: str) -> None:
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes, most = figure.subplots(), abs(pressure).max() or 1
    style = {"cmap": "RdBu_r", "vmin": -most, "vmax": most}
    if points.shape[1] == 2:
        colours = axes.tripcolor(*points.T, cells, pressure, shading="gouraud", **style)
    else:
        # Where the edges of the small cells cross the plane through the source.
        ends = np.concatenate([cells[:, [a, b]] for a in range(4) for b in range(4) if a != b])
        height = points[ends, 1] - centre[1]
        ends, height = (own[(height[:, 0] <= 0) & (height[:, 1] > 0)] for own in (ends, height))
        weights = abs(height[:, ::-1]) / np.ptp(height, axis=1, keepdims=True)
        x, z, values = ((own[ends] * weights).sum(axis=1) for own in (*points.T[::2], pressure))
        colours = axes.tripcolor(x, z, values, shading="gouraud", **style)
    axes.set(title=title, xlabel="x", ylabel="z", aspect="equal")
    figure.colorbar(colours, label="pressure")
    figure.savefig(path)


def simulate(given: argparse.Namespace) -> None:
    cells = given.cells or (40 if given.dims == 2 else 12)
    mesh, data = meshes.read(given.mesh) if given.mesh else (meshes.box(given.dims, cells), {})
    data = {name.lower(): values for name, values in data.items()} | {
        name: value for name, value in vars(given).items() if value is not None
    }
    properties = MEDIA[given.medium] | {name: data[name] for name in PROPERTIES if name in data}
    medium = Medium(len(mesh.corners), mesh.ndim, **properties)
    low, high = mesh.corners.min(axis=(0, 1)), mesh.corners.max(axis=(0, 1))
    centre = np.array(given.source or (low + high) / 2)
    if centre.shape != low.shape or not ((low <= centre) & (centre < high)).all():
        raise Refused(f"the source {centre} does not lie between {low} and {high}")
    solver = Acoustics(mesh, medium, given.degree, given.boundary)
    width = 3 * np.median(mesh.heights.max(axis=1)) / given.degree

    def pulse(xyz: np.ndarray) -> np.ndarray:
        """Equal strain across and along the axis."""
        strain = -np.exp(-(((xyz.T - centre).T / width) ** 2).sum(axis=0)) / 2
        stress = medium.stiffness[solver.own].sum(axis=2).T[..., None] * strain
        return np.concatenate([stress / medium.stiffness[:, 1, 1].max(), 0 * xyz])

    solver.start(pulse)
    duration = given.time or 0.4 * (high - low).max() / medium.fastest.max()
    steps, dt = running.time_steps(duration, given.dt, solver.stable_step())
    running.say(f"{len(mesh.corners)} elements of degree {given.degree}, {steps} steps of {dt:.3g}")
    for batch in running.batches(steps):
        for _ in batch:
            solver.step(dt)
    order = np.argsort(np.concatenate(mpi.allgather(solver.own)))
    xyz, fields = (
        np.concatenate(mpi.allgather(own), axis=1)[:, order].reshape(len(own), -1).T
        for own in (solver.xyz, solver.fields())
    )
    shown = xyz, small_cells(solver.element, len(order)), -fields[:, :2].mean(axis=1)
    running.save(
        given.output, ".png", lambda path: draw(path, *shown, centre, f"t = {duration:.3g}")
    )
    running.save(given.output, ".vtu", lambda path: write_vtu(path, *shown, fields[:, 2:]))


if __name__ == "__main__":
    parser = running.options("acoustic_dg", __doc__)
    parser.add_argument("--mesh", type=Path, help="triangles or tetrahedra, as meshio reads them")
    parser.add_argument("--dims", type=int, choices=(2, 3), default=2, help="of the built-in mesh")
    parser.add_argument("--cells", type=positive(int), help="along a side of the built-in mesh")
    parser.add_argument("--degree", type=int, choices=range(1, 9), default=4, metavar="1..8")
    parser.add_argument("--medium", choices=MEDIA, default="isotropic")
    for name in PROPERTIES:
        parser.add_argument(
            f"--{name}", type=running.finite, help="overrides the medium and the mesh's data"
        )
    parser.add_argument("--boundary", choices=BOUNDARIES, default="absorbing")
    parser.add_argument("--source", type=float, nargs="+", help="the centre of the pulse")
    running.run(parser, simulate)
