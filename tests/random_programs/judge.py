"""Run a generated module on every engine, and say how one differs from plain Python."""

import contextlib
import importlib
import importlib.util
import random
import sys
import traceback
from typing import NamedTuple
from unittest import mock

import offloom as ol
from offloom.ir.verifier import InvalidIR
from offloom.runtime.host import host_cpu
from offloom.support.diagnostics import CompileError
from offloom.support.schedule import Schedule
from tests import targets
from tests.comparison import Tolerance, assert_same, assert_same_run, run
from tests.harness import Interpreted

ENGINES = ("frontend", "lowered", "compiled")
DEVICES = ("opencl", targets.DOUBLE, "cuda")
"""More engines."""


_NARROW = Schedule(
    jammed_vectors=2, block_vectors=1, time_tile=1e-3, cache_tile=1 / 16, rows_in_step=3
)
_SMALL_BLOCKS = {
    "plan.threads._PARTS_PER_THREAD": 1,
    "plan.contractions._LEAST_DEPTH": 1,
    "plan.contractions._LEAST_BLOCKS": 0,
    "plan.contractions._STEPS_PUT_OFF": 2,
    "plan.contractions._BAND": 12,
    "plan.locality._BLOCK": 3,
    "plan.loops._SHORTEST_SEARCH": 4,
    "plan.overlap._BAND": 5,
    "plan.overlap._LEAST_TILE": 2,
    "plan.overlap._LEAST_SPREAD": 3,
    "emit.stores._PIECE_BYTES": 72,
    "transform.blocks._RUN": 2,
    "transform.defer._LEAST_SIDE": 2,
    "transform.line_buffers._LEAST_SPANS": 1,
}
_LOW_THRESHOLDS = {
    "mapping.LEAST_SHARED": 1,
    "ragged.LEAST_SHARED": 1,
    "device_loops._FEWEST_ON_A_HEAP": 2,
    "mapping._LEAST_SEGMENT": 1,
    "mapping._LAUNCH_CYCLES": 0,
    "grids._LEAST_SIDE": 1,
    "grids._LEAST_REUSE": 1,
    "grids._DEPTH": 2,
    "sides._ROUND_TRIP": 0,
    "sides._MANY_LAUNCHES": 3,
    "device_loops._FIRST_BLOCK": 3,
}


def _options(module):
    return {"exact": module.EXACT, "variant": getattr(module, "VARIANT", None)}


class BadProgram(Exception):
    """The undecorated function raises what the generator did not plan."""


class Difference(NamedTuple):
    engine: str
    headline: str
    """The same for most failures that have one cause."""
    details: str

    def __str__(self):
        return f"[{self.engine}] {self.headline}\n{self.details}"


@contextlib.contextmanager
def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "dont_write_bytecode", True):
        sys.modules[spec.name] = module
        try:
            spec.loader.exec_module(module)
            yield module
        finally:
            del sys.modules[spec.name]


def expectations(module):
    """Each call's arguments, and what the undecorated function does with them."""
    for call in module.CALLS:
        arguments = call()
        expected = run(module.FUNCTION, arguments)
        items = expected.result if isinstance(expected.result, tuple) else [expected.result]
        if any(type(item) is int and not -(2**63) <= item < 2**63 for item in items):
            expected = expected._replace(error=OverflowError("outgrows 64 bits"))
        if expected.error and type(expected.error).__name__ != module.MAY_RAISE:
            raise BadProgram(f"{call.__name__} raises {expected.error!r}") from expected.error
        yield arguments, expected


def judge(path, engines=ENGINES):
    """The first difference, or None. Engines take turns in the order of the compiler's stages."""
    with imported(path) as module, _threads_always(module.THREADS_ALWAYS and engines):
        try:
            cases = list(expectations(module))
        except BadProgram as error:
            return Difference("generator", str(error), "".join(traceback.format_exception(error)))
        interpreted = Interpreted(module.FUNCTION, exact=module.EXACT)
        for engine in engines:
            if engine == "compiled":
                function = ol.jit(**_options(module))(module.FUNCTION)
            elif engine in DEVICES:
                function = _on_device(module, engine)
            else:
                function = interpreted.at(engine)
            for number, case in enumerate(cases):
                if (failure := failure_of(module, function, *case)) is None:
                    continue
                details = f"in call_{number}\n"
                if engine == "lowered":
                    details += _blame(module, interpreted, *case)
                details += "".join(traceback.format_exception(failure, limit=-8))
                return Difference(engine, _headline(failure), details)
    return None


def _on_device(module, target):
    """Half of the programs are compiled so that small inputs take the kernels of large ones."""
    if target == targets.DOUBLE:
        targets.install_double()
    compiled = ol.jit(device=target.removesuffix("-double"), **_options(module))(module.FUNCTION)
    choice = random.Random(module.__name__.rpartition("_")[0])
    low = {name: value for name, value in _LOW_THRESHOLDS.items() if choice.random() < 0.7}

    def call(*arguments):
        with contextlib.ExitStack() as patches:
            patches.enter_context(targets.running_on(target))
            if module.THREADS_ALWAYS:
                patches.enter_context(targets.compiling(**targets.H100))
                for name, value in low.items():
                    patches.enter_context(mock.patch(f"offloom.plan.{name}", value))
            return compiled(*arguments)

    return call


def _threads_always(wanted):
    """Makes small inputs take the paths of large ones: threads, whole vectors, fixed rows."""
    patches = contextlib.ExitStack()
    if wanted:
        narrow = host_cpu()._replace(vector_bytes=16, shared_cache_bytes=0)
        patches.enter_context(mock.patch("offloom.plan.costs.THREAD_WORK", 0))
        for name, value in _SMALL_BLOCKS.items():
            patches.enter_context(mock.patch(f"offloom.{name}", value))
        patches.enter_context(mock.patch("offloom.plan.planner.Planner.schedule", _NARROW))
        patches.enter_context(mock.patch("offloom.frontend.python.inputs.LARGE_ARRAY", 24))
        patches.enter_context(mock.patch("offloom.api.compiling.host_cpu", lambda: narrow))
    return patches


def failure_of(module, function, arguments, expected):
    try:
        _compare(module, run(function, arguments), expected)
    except Exception as failure:
        return failure
    return None


def _compare(module, actual, expected):
    if actual.error and not isinstance(actual.error, type(expected.error)):
        raise actual.error
    if expected.error and not module.SAME_MESSAGE:
        assert not actual.wrote_outside, "memory outside the writeable arguments was written"
        assert actual.error, f"does not raise {expected.error!r}"
        return
    if _is_final(expected.result) and _is_final(actual.result):
        items = list(actual.result)
        for position, tolerance in module.TOLERANCES.items():
            wanted = expected.result[position]
            assert_same(items[position], wanted, Tolerance(**tolerance), f"result[{position}]")
            items[position] = wanted
        actual = actual._replace(result=tuple(items))
    assert_same_run(actual, expected)


def _is_final(result):
    """An early return's tuple starts with a string."""
    return isinstance(result, tuple) and bool(result) and not isinstance(result[0], str)


def _blame(module, interpreted, arguments, expected):
    for position, (name, _) in enumerate(interpreted.last_run.stages):
        with contextlib.suppress(IndexError):
            if failure_of(module, interpreted.at(position), arguments, expected):
                return f"first wrong after the pass {name!r}\n"
    return ""


def _headline(failure):
    kind, first_line = type(failure).__name__, str(failure).partition("\n")[0][:100]
    if isinstance(failure, CompileError | InvalidIR):
        return f"{kind}: {first_line}"
    place = traceback.extract_tb(failure.__traceback__)[-1]
    return f"{kind} in {place.name}: {first_line}"
