"""The GPU benchmark's workloads, checks and verdicts, without its peers and without timing."""

import sys
import time

import numpy as np
import pytest

from benchmarks.gpu import report, stages
from benchmarks.gpu.contenders import TIMED, NumPy, Offloom
from benchmarks.gpu.timing import Trial, condense
from benchmarks.gpu.workloads import WORKLOADS
from benchmarks.timing import Timing
from benchmarks.workload import disagreement


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda w: w.name)
def test_a_workload_on_resident_arrays_does_what_numpy_does(workload):
    ours, theirs = (Trial(contender("opencl"), workload, "tiny") for contender in (Offloom, NumPy))
    assert disagreement(ours.outputs, theirs.outputs, workload.tolerance) is None


@pytest.mark.parametrize("place", [0, 70_000, -2])
def test_two_swapped_elements_of_a_large_output_are_noticed(place):
    right = np.random.default_rng(0).random(100_000)
    wrong = right.copy()
    wrong[[place, place + 1]] = right[[place + 1, place]]
    assert disagreement(condense([wrong]), condense([right]), 1e-10)


def rows_where_peers_take(seconds):
    timings = dict.fromkeys(TIMED, Timing(1, seconds)) | {"offloom": Timing(1, 3e-3)}
    details = {"bytes": 10**9, "totals": {"launches": 1000}}
    return [report.Row(w.name, w.style, w.large, dict(timings), **details) for w in WORKLOADS]


@pytest.mark.parametrize(("seconds", "met"), [(9e-3, 4), (4e-3, 3), (1e-3, 1)])
def test_each_target_is_met_or_missed(seconds, met):
    summary = report.format_summary(rows_where_peers_take(seconds))
    assert (summary.count(": met"), summary.count(": MISSED")) == (met, 4 - met)
    assert "INCOMPLETE" not in summary


def test_what_did_not_run_shows_in_the_verdicts():
    rows = rows_where_peers_take(9e-3)
    del rows[-1].timings["JAX"]
    assert report.format_summary(rows).count("INCOMPLETE") == 1
    assert report.format_summary([]).count("NOT MEASURED") == 5


def test_a_stage_that_fails_or_hangs_leaves_the_others_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "GRACE", 0.2)
    commands = [
        ("hangs", [sys.executable, "-c", "import time; time.sleep(60)"], {}),
        ("absent", [tmp_path / "absent"], {}),
        ("fails", ["false"], {}),
        ("passes", ["true"], {}),
    ]
    ended = stages.run_together(commands, tmp_path, time.monotonic() + 1.5)
    assert [stage.outcome for stage in ended] == [
        "FAILED: out of time",
        "FAILED to start",
        "FAILED with status 1",
        "passed",
    ]
