import os
import subprocess
import sys
import textwrap

import pytest

from tests.mapping.commands import offloom

HEADERS = "#include <omp.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"


class Workshop:
    command = (sys.executable, "-m", "offloom", "cc")

    def __init__(self, folder):
        self.folder = folder

    def write(self, text, name="program.c"):
        """Its lines are numbered from 1, as they stand in the test."""
        path = self.folder / name
        path.write_text(f"{HEADERS}#line 1\n{textwrap.dedent(text).strip()}\n")
        return path

    def cc(self, *arguments):
        return offloom("cc", *arguments)

    def build(self, text, *flags, device="cuda"):
        self.result = self.cc("--device", device, "-O2", self.write(text), *flags, "-o", "program")
        assert self.result.exit_code == 0, self.result.output
        return self.folder / "program"

    def run(self, *command, **settings):
        environment = os.environ | {"OMP_NUM_THREADS": "2"} | settings
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)

    def output(self, *command, **settings):
        done = self.run(*command, **settings)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def shop(tmp_path, monkeypatch, system_tool):
    system_tool("objcopy")
    monkeypatch.chdir(tmp_path)
    return Workshop(tmp_path)
