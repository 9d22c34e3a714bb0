"""The benchmark suite's workloads and its check of results, without Numba and without timing."""

import numpy as np
import pytest

import offloom as ol
from benchmarks.workload import disagreement, outputs
from benchmarks.workloads import all_workloads

WORKLOADS = all_workloads()


def difference_from_undecorated(function, workload):
    ours, theirs = workload.arguments("tiny"), workload.arguments("tiny")
    expected = outputs(workload.function(*theirs), theirs)
    return disagreement(outputs(function(*ours), ours), expected, workload.tolerance)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda w: w.name)
def test_a_compiled_workload_does_what_the_undecorated_one_does(workload):
    assert difference_from_undecorated(ol.jit(workload.function), workload) is None


@pytest.mark.parametrize("workload", [w for w in WORKLOADS if w.vectorised], ids=lambda w: w.name)
def test_the_numpy_equivalent_does_what_the_loops_do(workload):
    assert difference_from_undecorated(workload.vectorised, workload) is None


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([1.0, 2.0 + 1e-9], [1.0, 2.0]),
        ([1.0, np.nan], [1.0, 2.0]),
        ([10**15 + 1], [10**15]),
        (np.float32(1), np.float64(1)),
        ([[1.0]], [1.0]),
        (None, 1.0),
    ],
    ids=["value", "nan", "integer", "dtype", "shape", "missing"],
)
def test_a_wrong_result_is_noticed(actual, expected):
    assert disagreement(outputs(actual, ()), outputs(expected, ()), tolerance=1e-12)


def test_a_wrong_write_to_an_argument_is_noticed():
    assert disagreement(outputs(None, (np.zeros(2),)), outputs(None, (np.ones(2),)), 1e-12)
