"""Random kernels give what the C compiler makes of their loops. RANDOM_KERNELS asks for more."""

import ctypes
import os
import subprocess

import numpy as np
import pytest

import offloom as ol
from offloom.api import compiling
from tests.okl.generator import GROUPS, ROOM, TYPES, Kernel

COUNT = int(os.environ.get("RANDOM_KERNELS", "6"))


def compare(seed, device, compiler, folder):
    kernel, random = Kernel(seed), np.random.default_rng(seed)
    library = folder / f"{seed}.so"
    command = [compiler, "-w", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=kernel.c(), text=True, check=True)
    run = ol.loads(kernel.okl(), device=device).run
    for n in (70, 5):
        at, x = random.integers(0, 40, ROOM, np.int32), random.integers(-9, 9, ROOM)
        x = x.astype(TYPES[kernel.type])
        mine, theirs = np.zeros((2, GROUPS * kernel.lanes), x.dtype)
        run(n, at, x, mine)
        ctypes.CDLL(library).run(n, at.ctypes, x.ctypes, theirs.ctypes)
        assert mine.tolist() == theirs.tolist(), kernel.okl()


@pytest.mark.parametrize("seed", range(COUNT))
def test_on_each_device(seed, device, system_tool, tmp_path):
    compare(seed, device, system_tool("gcc"), tmp_path)


@pytest.mark.parametrize("seed", range(COUNT))
def test_with_other_vectors_and_compilers(seed, system_tool, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFLOOM_CC", system_tool("clang-19" if seed % 2 else "gcc"))
    cpu = compiling.host_cpu()
    narrower = cpu._replace(vector_bytes=max(cpu.vector_bytes >> seed % 3, 16))
    monkeypatch.setattr(compiling, "host_cpu", lambda: narrower)
    compare(10_000 + seed, "cpu", system_tool("gcc"), tmp_path)
