"""Time the three solvers beside their peers, ranks beside threads, and lists of devices."""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import offloom as ol
from benchmarks.graphs.contenders import fastest
from benchmarks.solvers import elements, waves


def apart(function, *arguments):
    """Each package has a process of its own, or their threads would fight."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(rows) -> None:
    """Each row has a name, our result and time, and those of the peers."""
    ratios = []
    for name, (ours, seconds), peers in rows:
        line = f"{name:36}{seconds * 1e3:9.2f} ms"
        for peer, (theirs, own) in peers.items():
            margin = abs(ours).max() * (1e-3 if ours.dtype == np.float32 else 1e-7)
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=margin, err_msg=peer)
            line += f"  {peer} {own * 1e3:8.2f} ms {own / seconds:5.2f}x"
        ratios += [min(own for _, own in peers.values()) / seconds] if peers else []
        print(line, flush=True)
    if ratios:
        print(f"geometric mean over the best peer: {statistics.geometric_mean(ratios):.2f}x")


def time_waves(options) -> None:
    compare(
        (
            f"{' x '.join(map(str, case[0]))}, order {case[1]}, {case[2]}",
            apart(waves.with_offloom, *case),
            {"Devito": apart(waves.with_devito, *case)} if find_spec("devito") else {},
        )
        for case in waves.CASES
    )


def time_elements(options) -> None:
    given = elements.CASES, options.nodes
    peers = {"Numba": apart(elements.with_numba, *given)} if find_spec("numba") else {}
    if options.occa:
        peers["OCCA"] = apart(elements.with_occa, *given, options.occa.resolve())
    compare(
        (f"{name}, {ndim}-D, degree {degree}", ours, dict(zip(peers, theirs, strict=True)))
        for (name, ndim, degree), ours, *theirs in zip(
            elements.CASES, apart(elements.with_offloom, *given), *peers.values(), strict=True
        )
    )


def time_ranks(options) -> None:
    def run(*launcher, threads):
        command = [*launcher, sys.executable, "-m", "benchmarks.solvers.ranks"]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        return json.loads(subprocess.check_output(command, env=environment))

    threads, ranks = run(threads=2), run("mpiexec", "-n", "2", threads=1)
    print("for each step: two threads, two ranks, their speed, and what a rank sends")
    for name, own in ranks.items():
        seconds = threads[name]["seconds"]
        print(
            f"{name:40}{seconds * 1e3:8.3f} ms{own['seconds'] * 1e3:8.3f} ms"
            f"{seconds / own['seconds']:6.0%}{own['messages']:7.2f} messages"
            f"{own['bytes']:10.0f} bytes{own['reductions']:6.2f} reductions"
        )


def escape_times(c, out):
    for i, j in np.ndindex(c.shape):
        z, count = 0j, 0
        while count < 200 and z.real * z.real + z.imag * z.imag < 4:
            z, count = z * z + c[i, j], count + 1
        out[i, j] = count


def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def time_lists(options) -> None:
    names, rng = options.devices or ol.devices(), np.random.default_rng(0)
    plane = np.add.outer(np.linspace(-1, 1, 800) * 1j, np.linspace(-2, 1, 800))
    for function, *arguments in (
        (escape_times, plane, np.zeros(plane.shape, int)),
        (smooth, rng.random((1500, 1500)), 10),
        (smooth, rng.random((300, 300)), 3),
    ):
        times = {}
        for device in (*names, "auto", names):
            compiled = ol.jit(function, device=device)
            for _ in range(8 + 4 * len(names)):
                compiled(*arguments)
            times[str(device)] = fastest(lambda f=compiled, a=arguments: f(*a), 0.5)[0]
        print(
            function.__name__,
            *(f"{name} {own * 1e3:.3f} ms" for name, own in times.items()),
            sep="  ",
        )


PARTS = {"waves": time_waves, "elements": time_elements, "ranks": time_ranks, "lists": time_lists}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("./run solvers", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--occa", type=Path, help="a checkout of OCCA, built in its folder `build`")
    parser.add_argument("--nodes", type=int, default=150_000, help="of the elements' meshes")
    parser.add_argument("--devices", nargs="+", help="to share calls (default: all)")
    given = parser.parse_args()
    for part in given.only:
        PARTS[part](given)
