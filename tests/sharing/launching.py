"""Starting Python under `mpiexec`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests import targets


def on_ranks(count, *arguments, check=True, **settings):
    """Without a count, as a plain process."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = [shutil.which("mpiexec", path=folders), "-n", str(count)] if count else []
    finished = subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        env=targets.child_environment() | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not (check and finished.returncode), finished.stderr
    return finished
