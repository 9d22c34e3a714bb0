import subprocess
import sys
import textwrap

import pytest

from tests import targets
from tests.runtime.kernels import StandIn


@pytest.fixture
def compiler(monkeypatch, tmp_path, system_tool):
    """A stand-in for the compiler, with an empty cache and two threads."""
    system_tool("cc")
    monkeypatch.setenv("OFFLOOM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    return StandIn(monkeypatch)


@pytest.fixture
def stand_in(monkeypatch):
    """Like `compiler`, with the run's own cache."""
    return StandIn(monkeypatch)


@pytest.fixture
def run_script(tmp_path):
    """Runs a program in a new process, with these variables added, and gives what it printed."""

    def run(text, **variables):
        script = tmp_path / "script.py"
        script.write_text(f"import numpy as np\nimport offloom as ol\n{textwrap.dedent(text)}")
        environment = targets.child_environment() | variables
        done = subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
