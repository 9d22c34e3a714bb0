"""Small runs of the three solvers. As a program, it saves their results in a file."""

import sys
from functools import partial

import numpy as np

from examples.acoustic_dg import mesh as simplices
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.solver import Acoustics
from examples.flow_sem.cases import CASES
from examples.flow_sem.mesh import Mesh
from examples.flow_sem.solver import Flow
from examples.wave_fd.solver import Waves, ricker
from offloom import mpi


def shot(shape, steps=40):
    velocity = 1 + np.random.default_rng(0).random(shape)
    source = [n // 2 for n in shape]
    wavelet = ricker(0.3, 0.2 * np.arange(steps))
    waves = Waves(velocity, 1.0, 0.2, wavelet, source, source[1:], sponge=3)
    for batch in (range(7), range(7, steps)):
        waves.run(batch)
    return np.r_[waves.field().ravel(), waves.seismogram().ravel()]


def flow(name, counts, degree, dt, steps, viscosity=None):
    case = CASES[name]
    viscosity = viscosity or case.viscosity
    exact = partial(case.velocity, viscosity)
    solver = Flow(Mesh(counts, degree, case.box, case.periodic, 0.3), viscosity, exact, 1e-13)
    for _ in range(steps):
        solver.step(dt)
    return solver, exact


def sound(ndim, cells, steps=3):
    mesh = simplices.box(ndim, cells)
    speeds = 1 + (mesh.corners[:, 0, -1] > 0.5)
    solver = Acoustics(mesh, Medium(len(speeds), ndim, speeds, 2.0, 0.3, 0.1, 35.0), 2, "free")
    solver.start(lambda xyz: np.array([np.sin(3 * xyz[0]), xyz[1], *xyz**2]))
    for _ in range(steps):
        solver.step(solver.stable_step())
    order = np.argsort(np.concatenate(mpi.allgather(solver.own)))
    return np.concatenate(mpi.allgather(solver.fields()), axis=1)[:, order]


def results():
    wake = flow("kovasznay", (2, 2, 1), 3, 0.01, 3)[0].u.numpy()
    return {
        "waves in 2-D": shot((600, 12)),
        "waves in 3-D": shot((9, 8, 7)),
        "flow": np.concatenate(mpi.allgather(wake), axis=1),
        "triangles": sound(2, 4),
        "tetrahedra": sound(3, 2),
    }


if __name__ == "__main__":
    found = results()
    if mpi.rank == 0:
        np.savez(sys.argv[1], **found)
