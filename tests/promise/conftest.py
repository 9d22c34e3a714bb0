"""A user's folder of scripts, run in fresh interpreters with a cache of their own."""

import os
import shlex
import subprocess
import sys
import textwrap

import pytest

PATIENCE = 120
"""Seconds after which a process is taken to hang."""


class Project:
    def __init__(self, folder, compiler, device):
        self.folder = folder
        self.cache = folder / "cache"
        self.compiler = compiler
        self.log = self.write("compiler.log", "")
        self.counting_compiler = self.write(
            "counting-cc",
            f"""\
            #!/bin/sh
            echo run >> {shlex.quote(str(self.log))}
            exec {shlex.quote(compiler)} "$@"
            """,
        )
        self.counting_compiler.chmod(0o755)
        self.environment = os.environ | {
            "OFFLOOM_CACHE_DIR": str(self.cache),
            "OFFLOOM_CC": str(self.counting_compiler),
            "OFFLOOM_DEVICE": device,
            "OMP_NUM_THREADS": "2",
            # Python's own cache misses an edit that keeps a file's size and second.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return path

    def compiler_runs(self):
        return len(self.log.read_text().splitlines())

    def start(self, script, **settings):
        """Start `script`, with `np` and `ol` imported. A setting of None is removed."""
        text = "import numpy as np\nimport offloom as ol\n" + textwrap.dedent(script)
        path = self.folder / "main.py"
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        environment = self.environment | settings
        return subprocess.Popen(
            [sys.executable, path.name],
            cwd=self.folder,
            env={name: value for name, value in environment.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        """What the process printed. It must succeed."""
        try:
            output, errors = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == 0, errors
        return output.strip()

    def run(self, script, **settings):
        return self.finish(self.start(script, **settings))


@pytest.fixture
def project(tmp_path, system_tool, device):
    return Project(tmp_path, system_tool("cc"), device)
