import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "ripples.py"


def test_the_example_agrees_with_numpy_and_saves_its_picture(tmp_path):
    # An unstable simulation overflows, with no more than a warning.
    command = [sys.executable, "-W", "error::RuntimeWarning", EXAMPLE, "--size", "100"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "The results agree" in done.stdout
    assert (tmp_path / "ripples.png").read_bytes().startswith(b"\x89PNG")
