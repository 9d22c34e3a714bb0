"""How each contender turns a workload into something to call.

The compilers are imported on first use, so that a process loads only the one it measures.
"""

import inspect
import re
from collections.abc import Callable

from benchmarks.functional import JaxFunction
from benchmarks.workload import Workload

_MARKED_RANGE = re.compile(r"\brange(?=\(.*# prange$)", re.MULTILINE)


def with_numpy(workload: Workload) -> Callable:
    return workload.vectorised or workload.function


def with_offloom(workload: Workload) -> Callable:
    import offloom as ol

    return ol.jit(workload.function)


def with_serial_numba(workload: Workload) -> Callable:
    return _njit(workload.for_numba or workload.function, parallel=False)


def with_parallel_numba(workload: Workload) -> Callable:
    return _njit(workload.for_numba or workload.function, parallel=True)


def _njit(function: Callable, parallel: bool) -> Callable:
    """Compile `function` and the functions it calls, with `prange` on the marked loops.

    `fastmath` stays off because it changes answers. NumPy's error model spares Numba the tests
    for division by zero, which would keep it from vectorising.
    """
    import numba

    namespace = {**function.__globals__, "numba": numba, "prange": numba.prange}
    for name in function.__code__.co_names:
        if inspect.isfunction(namespace.get(name)):
            namespace[name] = _njit(namespace[name], parallel)
    exec(_MARKED_RANGE.sub("prange", inspect.getsource(function)), namespace)
    return numba.njit(namespace[function.__name__], parallel=parallel, error_model="numpy")


PEERS = {
    "NumPy": with_numpy,
    "Numba serial": with_serial_numba,
    "Numba parallel": with_parallel_numba,
    "JAX": JaxFunction,
}
CONTENDERS = {**PEERS, "offloom": with_offloom}
