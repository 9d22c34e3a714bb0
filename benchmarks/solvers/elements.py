"""The element operators of the two other solvers, beside the same ones in OCCA and in Numba."""

import ctypes
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.graphs.contenders import fastest
from examples.acoustic_dg import mesh as simplices
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.operators import stage
from examples.acoustic_dg.solver import Acoustics
from examples.flow_sem import operators
from examples.flow_sem.mesh import Mesh

HERE = Path(__file__).parent
CASES = [
    (name, 3, degree)
    for name in ("helmholtz", "gradient", "weak_divergence")
    for degree in (4, 7, 9)
]
CASES += [("stage", 2, 4), ("stage", 2, 7), ("stage", 3, 3), ("stage", 3, 5)]


def problem(name: str, ndim: int, degree: int, nodes: int):
    """The arguments, of which the last is the result, and the constants."""
    rng = np.random.default_rng(0)
    if name == "stage":
        per_cell = np.prod(np.arange(1, ndim + 1) + degree)
        mesh = simplices.box(ndim, round((nodes / per_cell) ** (1 / ndim)))
        solver = Acoustics(mesh, Medium(len(mesh.corners), ndim, 1, 1, 0.3, 0.1, 35), degree)
        tables = type(solver.tables)(*(table.numpy() for table in solver.tables))
        base, state, out = rng.random((3, *solver.state.shape))
        sizes = dict(zip(("EDGE", "NODES"), tables.lift.shape[1:], strict=True), DIM=ndim)
        return (tables, base, 0.1, state, out), sizes
    side = round(nodes ** (1 / 3) / (degree + 1))
    mesh = Mesh([side] * 3, degree, [(0, 1)] * 3, [False] * 3, 0.3)
    u, vector = rng.random(mesh.mass.shape), rng.random(mesh.xyz.shape)
    given = {
        "helmholtz": (mesh.factors(), mesh.mass, 0.1, 2.0, u, np.empty_like(u)),
        "gradient": (mesh.metrics, u, vector),
        "weak_divergence": (mesh.metrics, mesh.mass, vector, u),
    }
    return (np.ascontiguousarray(mesh.derivative), *given[name]), {"N": degree + 1}


def _flat(arguments):
    return [part for own in arguments for part in (own if isinstance(own, tuple) else (own,))]


def _timed(prepare, cases, nodes):
    found = []
    for case in cases:
        arguments, sizes = problem(*case, nodes)
        calls = prepare(case[0], arguments, sizes)
        for call in calls:
            call()
        found.append((arguments[-1].ravel()[::97], min(fastest(call, 0.3)[0] for call in calls)))
    return found


def with_offloom(cases, nodes):
    def prepare(name, arguments, sizes):
        function = stage if name == "stage" else getattr(operators, name)
        return [lambda: function(*arguments)]

    return _timed(prepare, cases, nodes)


def with_numba(cases, nodes):
    from benchmarks.solvers import numba_forms

    def prepare(name, arguments, sizes):
        function, given = getattr(numba_forms, name)(**sizes), _flat(arguments)
        return [lambda: function(*given)]

    return _timed(prepare, cases, nodes)


def with_occa(cases, nodes, folder: Path):
    """`folder` has OCCA's sources, built in `build`. The faster of two sets of flags counts."""
    with tempfile.TemporaryDirectory() as scratch:
        includes = (f"-I{folder}/{own}" for own in ("include", "build/include"))
        linking = (f"-L{folder}/build/lib", f"-Wl,-rpath,{folder}/build/lib", "-locca")
        building = ("g++", "-std=c++17", "-shared", "-fPIC", HERE / "with_occa.cpp", *includes)
        subprocess.run([*building, *linking, "-o", f"{scratch}/calls.so"], check=True)
        library = ctypes.CDLL(f"{scratch}/calls.so", ctypes.RTLD_GLOBAL)
    library.build.restype = ctypes.c_void_p

    def built(name, arguments, sizes, flags):
        defines = {"N": 2, "EDGE": 2, "NODES": 2, "DIM": 2} | sizes
        settings = json.dumps({"defines": defines, "compiler": "g++", "compiler_flags": flags})
        texts = (str(HERE / "operators.okl"), name, settings)
        kernel = ctypes.c_void_p(library.build(*map(str.encode, texts)))
        library.pass_int(kernel, len(arguments[-1][0] if name == "gradient" else arguments[-1]))
        for own in _flat(arguments):
            if isinstance(own, float):
                library.pass_double(kernel, ctypes.c_double(own))
            else:
                library.pass_array(
                    kernel, ctypes.c_void_p(own.ctypes.data), ctypes.c_long(own.nbytes)
                )
        return lambda: library.run(kernel)

    def prepare(*given):
        wide = " -mprefer-vector-width=512 -ffast-math -funroll-loops"
        return [built(*given, "-O3 -march=native" + more) for more in ("", wide)]

    return _timed(prepare, cases, nodes)
