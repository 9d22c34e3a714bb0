"""Oclgrind simulates a GPU, and reports races, stray accesses and barriers that lanes miss."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import targets

CHECKS = ["--data-races", "--check-api"]

RACE = """
import numpy as np, offloom as ol

@ol.jit(device="opencl")
def scatter(out, places):
    for i in ol.prange(len(places)):
        out[places[i]] = i

scatter(np.zeros(4), np.zeros(600, np.int64))
"""


@pytest.fixture
def findings(system_tool, tmp_path):
    def run(*arguments):
        log = tmp_path / "oclgrind.log"
        command = [system_tool("oclgrind"), *CHECKS, "--log", log, sys.executable, *arguments]
        # The pool's padding would hide an access just past an array.
        environment = targets.child_environment() | {"OFFLOOM_NO_POOL": "1"}
        root = Path(__file__).parents[2]
        done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return log.read_text()

    return run


def test_a_race_is_found(findings, tmp_path):
    (script := tmp_path / "race.py").write_text(RACE)
    assert "race" in findings(script)


def test_every_kind_of_kernel_is_right_and_clean(findings):
    tests = ["tests/devices/test_kernels.py", "tests/okl/test_language.py"]
    tests.append("tests/devices/test_irregular.py")
    assert (
        findings("-m", "pytest", "-q", "-p", "no:cacheprovider", "--devices", "opencl", *tests)
        == ""
    )
