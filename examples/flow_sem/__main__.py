"""Incompressible flow in a deformed box of spectral elements."""

import argparse
from functools import partial
from pathlib import Path

import meshio
import numpy as np
from matplotlib.figure import Figure

from examples import running
from examples.files import Refused
from examples.flow_sem.cases import CASES
from examples.flow_sem.mesh import Mesh
from examples.flow_sem.solver import Flow
from examples.running import positive
from offloom import mpi


def write_vtu(path: Path, xyz: np.ndarray, **fields: np.ndarray) -> None:
    """Each element becomes a block of linear hexahedra."""
    numbers = np.arange(xyz[0].size).reshape(xyz[0].shape)
    low, high = slice(-1), slice(1, None)
    square = (low, low), (low, high), (high, high), (high, low)
    corners = [numbers[:, k, j, i].ravel() for k in (low, high) for j, i in square]
    data = {name: np.squeeze(values.reshape(-1, numbers.size).T) for name, values in fields.items()}
    meshio.Mesh(xyz.reshape(3, -1).T, {"hexahedron": np.array(corners).T}, data).write(path)


def draw(path: Path, xyz, u, counts: list[int], title: str) -> None:
    """The layer of nodes that is nearest to the middle of the box."""
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    axes, size = figure.subplots(), counts[0] * counts[1]
    layer = slice(counts[2] // 2 * size, None), counts[2] % 2 * (xyz.shape[-1] // 2)
    (x, y, _), (vx, vy, vz) = (field[:, *layer][:, :size] for field in (xyz, u))
    speed = np.sqrt(vx**2 + vy**2 + vz**2)
    for own_x, own_y, own in zip(x, y, speed, strict=True):
        colours = axes.pcolormesh(own_x, own_y, own, shading="gouraud", vmin=0, vmax=speed.max())
        axes.plot(own_x[0], own_y[0], own_x[:, 0], own_y[:, 0], color="white", linewidth=0.5)
    axes.quiver(*(part[:, 1::2, 1::2].ravel() for part in (x, y, vx, vy)), color="white")
    axes.set(title=title, xlabel="x", ylabel="y", aspect="equal")
    figure.colorbar(colours, label="speed")
    figure.savefig(path)


def simulate(given: argparse.Namespace) -> None:
    case = CASES[given.case]
    viscosity = given.viscosity or case.viscosity
    velocity = partial(case.velocity, viscosity)
    mesh = Mesh(given.elements, given.degree, case.box, case.periodic, given.deformation)
    flow = Flow(mesh, viscosity, velocity, given.tolerance)
    limit = flow.stable_step()
    # The flow may speed up, so the default leaves room.
    steps, dt = running.time_steps(given.time or case.duration, given.dt or 0.6 * limit, limit)
    running.say(
        f"{np.prod(given.elements)} elements of degree {given.degree}, {steps} steps of {dt:.3g}"
    )
    for batch in running.batches(steps):
        for _ in batch:
            flow.step(dt)
            if not dt <= (limit := flow.stable_step()):
                raise Refused(
                    f"at t = {flow.time:.3g} the time step {dt:.3g} has become unstable; "
                    f"the limit is {limit:.3g}"
                )
    running.say(f"{flow.iterations / steps:.0f} iterations of conjugate gradients for each step")
    if case.is_exact:
        running.say(f"error of the velocity: {flow.error(velocity):.3e}")
    own = mesh.xyz, flow.u.numpy(), flow.vorticity(flow.u).numpy(), flow.pressure.numpy()
    xyz, u, vorticity, p = (np.concatenate(mpi.allgather(field), axis=-4) for field in own)
    fields = {"velocity": u, "vorticity": vorticity, "pressure": p - p.mean()}
    title = f"{given.case} at t = {flow.time:.3g}"
    running.save(given.output, ".png", lambda path: draw(path, xyz, u, given.elements, title))
    running.save(given.output, ".vtu", lambda path: write_vtu(path, xyz, **fields))


if __name__ == "__main__":
    parser = running.options("flow_sem", __doc__)
    parser.add_argument("--case", choices=CASES, default="taylor-green")
    parser.add_argument("--elements", type=positive(int), nargs=3, default=[4, 4, 4])
    parser.add_argument("--degree", type=int, choices=range(2, 16), default=7, metavar="2..15")
    parser.add_argument(
        "--deformation", type=running.finite, default=0.3, help="0 is a regular box"
    )
    parser.add_argument("--viscosity", type=positive(float))
    parser.add_argument("--tolerance", type=positive(float), default=1e-9, help="of each solve")
    running.run(parser, simulate)
