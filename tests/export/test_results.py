"""Exported functions give Python's results: here, on devices, and on emulated processors."""

import os

import numpy as np
import pytest

import offloom as ol
from tests.comparison import Tolerance, assert_same, run
from tests.export import functions
from tests.export.programs import EMULATED, Program, flattened

OPERATOR = """
@kernel void apply(const int elements, const double *D, const double *q, double *out) {
  for (int e = 0; e < elements; ++e; @outer) {
    @shared double own[6];
    for (int i = 0; i < 6; ++i; @inner) own[i] = q[6 * e + i];
    for (int i = 0; i < 6; ++i; @inner) {
      double sum = 0;
      for (int k = 0; k < 6; ++k) sum += D[6 * i + k] * own[k];
      out[6 * e + i] = sum;
    }
  }
}
"""


def check(folder, compiler, runner=(), only=functions.CALLS, environment=None, **options):
    program = Program(folder, **options)
    for function in only:
        program.add(function, *functions.CALLS[function][0])
    program.add(ol.loads(OPERATOR).apply)
    program.build(compiler, runner)
    for function in only:
        tolerance = Tolerance(rtol=functions.ROUNDED.get(function, 0))
        for arguments in functions.CALLS[function]:
            answer = program(function.__name__, *arguments, environment=environment)
            assert_agrees(answer, function, arguments, tolerance)
    D, q = np.arange(36.0), np.arange(60.0)
    out = program("apply", 10, D, q, np.zeros(60)).arguments[-1]
    assert_same(out, (q.reshape(10, 6) @ D.reshape(6, 6).T).ravel())
    assert program("apply", 11, D, q, np.zeros(60)).kind == "INDEX"


def assert_agrees(answer, function, arguments, tolerance):
    expected, name = run(function, arguments), function.__name__
    error = expected.error
    if not error and any(type(n) is int and abs(n) >= 2**63 for n in flattened(expected.result)):
        error = OverflowError()
    if error:
        assert answer.message.startswith(f"{type(error).__name__}: "), name
        assert f"{answer.kind.replace('_', '')}ERROR" == type(error).__name__.upper()
        assert "(functions.py:" in answer.message
        return
    assert answer.kind is None, answer.message
    wanted = flattened(expected.result)
    wanted = [
        np.array(own, np.int64 if own == [] else None) if type(own) is list else np.asarray(own)
        for own in wanted
    ]
    assert_same(answer.results, wanted, tolerance, name)
    assert_same(answer.arguments, list(expected.arguments[0]), tolerance, name)


def test_on_threads_without_a_leak_or_undefined_behaviour(tmp_path, system_tool):
    flags = ["-fopenmp", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    check(tmp_path, [system_tool("gcc"), *flags], environment=os.environ | {"OMP_NUM_THREADS": "3"})


@pytest.mark.parametrize("target", EMULATED)
def test_on_an_emulated_processor(target, tmp_path, system_tool):
    compiler, runner = EMULATED[target]
    system_tool(compiler[0]), system_tool(runner[0])
    check(tmp_path, compiler, runner, target=target)


def test_on_a_device(accelerator, tmp_path, system_tool):
    only = [functions.heat, functions.smooth, functions.counts]
    check(tmp_path, [system_tool("gcc"), "-pthread"], only=only, device=accelerator)
