"""Times programs on however many ranks it is started on, and counts what they send."""

import json
import time

import numpy as np

import offloom as ol
from benchmarks.solvers import waves
from examples.acoustic_dg import mesh as simplices
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.solver import Acoustics
from examples.flow_sem.cases import CASES
from examples.flow_sem.mesh import Mesh
from examples.flow_sem.solver import Flow
from offloom import mpi
from offloom.mpi.world import WORLD


@ol.jit
def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u.sum()


@ol.jit
def relax(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return abs(v - u).max()


def grid(side):
    """Threads get a plain array."""
    whole = np.random.default_rng(0).random((side, side))
    return mpi.distribute(whole) if mpi.size > 1 else whole


def programs():
    """Each with the steps that one call makes."""
    u, v = grid(2000), grid(2000)
    yield "heat 2000², 50 steps a call", 50, lambda: heat(u, 50)
    yield "Jacobi 2000², a step and its maximum", 1, lambda: relax(u, v)
    for case in (waves.CASES[0], waves.CASES[2]):
        shot = waves.shot(*case)
        name = f"wave_fd {case[0][0]}^{len(case[0])}"
        yield name, waves.STEPS, lambda shot=shot: shot.run(range(waves.STEPS))
    case = CASES["taylor-green"]
    mesh = Mesh((8, 8, 8), 7, case.box, case.periodic, 0.3)
    flow = Flow(mesh, 0.05, lambda xyz, t: case.velocity(0.05, xyz, t), 1e-6)
    source, zeros = ol.asarray(np.sin(mesh.xyz).prod(axis=0) * mesh.mass), 0 * mesh.mass

    def solve():
        return flow.poisson.solve(source, ol.asarray(zeros), 1e-6)

    yield "flow_sem 512 elements, an iteration", solve(), solve
    cells = simplices.box(3, 14)
    sound = Acoustics(cells, Medium(len(cells.corners), 3), 4)
    sound.start(lambda xyz: np.array([xyz[0], xyz[0], *xyz]))
    yield "acoustic_dg 16,464 tetrahedra", 1, lambda: sound.step(sound.stable_step())


def traffic(call) -> dict:
    counts = {"messages": 0, "bytes": 0, "reductions": 0}

    def post(sends, receives):
        counts["messages"] += len(sends)
        counts["bytes"] += sum(array.nbytes for _, array in sends)
        type(WORLD).post(WORLD, sends, receives)

    def meet():
        counts["reductions"] += 1
        type(WORLD)._meet(WORLD)

    WORLD.post, WORLD._meet = post, meet
    call()
    del WORLD.post, WORLD._meet
    return counts


if __name__ == "__main__":
    found = {}
    for name, steps, call in programs():
        call()
        times = []
        while mpi.allreduce(sum(times), max) < 1.0 or len(times) < 3:
            start = time.perf_counter()
            call()
            times.append(mpi.allreduce(time.perf_counter() - start, max))
        counts = traffic(call) | {"seconds": min(times)}
        found[name] = {what: count / steps for what, count in counts.items()}
    if mpi.rank == 0:
        print(json.dumps(found))
