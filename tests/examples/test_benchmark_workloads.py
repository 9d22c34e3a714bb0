"""The benchmark suite's workloads and its check of results, without Numba and without timing."""

import numpy as np
import pytest

import offloom as ol
from benchmarks import plain, report
from benchmarks.timing import Timing, reference
from benchmarks.workload import disagreement, outputs
from benchmarks.workloads import all_workloads

WORKLOADS = [*all_workloads(), *plain.WORKLOADS]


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


def test_the_plain_set_has_twelve_programs_and_every_phrasing_has_a_peer():
    assert len({workload.program for workload in plain.WORKLOADS}) == 12
    assert all(workload.peers for workload in plain.WORKLOADS)
    assert len({workload.name for workload in WORKLOADS}) == len(WORKLOADS)


def test_a_kept_reference_is_the_one_that_was_computed(tmp_path):
    for workload in plain.WORKLOADS:
        kept, fresh = (reference(workload, "tiny", folder) for folder in (tmp_path, None))
        assert disagreement(kept, fresh, tolerance=0) is None


def test_a_ratio_needs_a_peer_and_no_failure():
    row = report.Row("pi_loop", "loops", "odd", [7], "pi", {"offloom": Timing(9, 1)})
    assert row.ratio is None
    row.timings |= {"JAX": Timing(9, 3), "Numba serial": Timing(9, 4)}
    assert report.format_summary([row]).startswith("pi              1 cases: geometric mean 3.00x")
    row.failures["Numba parallel"] = "crashed"
    assert row.ratio is None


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
